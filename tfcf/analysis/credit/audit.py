"""Replays a team, and estimates by roll-outs what each action was worth against the others.

An agent's credit in a step is Q(s, a) less the mean of Q over its own policy, with its team-mates'
actions held fixed. Q is the discounted return to the episode's end under the policy as it acts in
training. All branches of one roll-out share their random numbers, so chance cancels.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import tensorflow as tf

from tfcf import ops
from tfcf.augment import alternatives, worlds
from tfcf.batch import Batch
from tfcf.collection.tensor_collector import TensorCollector
from tfcf.distribute.replicas import Replicas
from tfcf.envs.task import Task
from tfcf.extras import by_agent, own
from tfcf.learners import COMA, ActorCritic
from tfcf.learners.base import Learner, hidden_states
from tfcf.ops.random import EVALUATION, step_keys
from tfcf.ops.shapes import merge, repeat, split
from tfcf.step import Step

_LONGEST = 1000
_MOST_SHOWN, _MOST_STEPS = 200, 320
# Beyond this many branches a step, alternatives are drawn from the policy, not listed.
_MOST_BRANCHES = 64
_WORLDS_AT_ONCE = 2048
_NEGLIGIBLE_DISCOUNT = 1e-3


@dataclass(frozen=True)
class Audit:
    """M audited steps, led by the `shown` first ones of episode 0, in order.

    Attributes:
        episodes: Each step's, [M].
        rewards: The team's, [M].
        actions: [M, N, ...].
        acting: bool [M, N].
        credit, error: The mean over the roll-outs, and its standard error, [M, N].
        critic: The same advantage by the learner's critic of Q values, if it has one, [M, N].
        worlds: Before each shown step, as NumPy arrays.
    """

    shown: int
    episodes: np.ndarray
    rewards: np.ndarray
    actions: np.ndarray
    acting: np.ndarray
    credit: np.ndarray
    error: np.ndarray
    critic: np.ndarray | None
    worlds: list[Any]
    rollouts: int
    simulated_steps: int


def audit(task: Task, learner: Learner, replicas: Replicas, rollouts: int) -> Audit:
    """Of the first episode of each of `env.num_envs` environments."""
    batch, times, envs, shown = _play(task, learner, replicas)
    seen = replicas.function(lambda batch: _per_step(task, learner, batch))(batch)
    picked = tf.nest.map_structure(lambda x: x.numpy()[times, envs], seen)
    critic = picked.pop("critic", None)

    spec = learner.spec
    listed = "probs" in picked and spec.num_agents * (spec.num_actions - 1) <= _MOST_BRANCHES
    count = max(1, spec.num_actions - 1 if listed else _MOST_BRANCHES // 8 // spec.num_agents)
    size = max(1, _WORLDS_AT_ONCE // (rollouts * (1 + count * spec.num_agents)))
    size = min(size, len(times))
    estimate = replicas.function(
        replicas.compile(lambda steps: _gains(task, learner, steps, rollouts, count, listed))
    )
    gains = np.zeros((len(times), rollouts, spec.num_agents))
    spent = np.zeros(len(times))
    # Steps of one time go together, as their roll-outs end at about the same time.
    order = np.argsort(times, kind="stable")
    for start in range(0, len(order), size):
        part = np.resize(order[start : start + size], size)
        gains[part], spent[part] = estimate(tf.nest.map_structure(lambda x, at=part: x[at], picked))
    return Audit(
        shown=shown,
        episodes=envs,
        rewards=batch.rewards.numpy()[times, envs],
        actions=picked["actions"],
        acting=picked["step"].present,
        credit=gains.mean(1),
        error=gains.std(1, ddof=1) / math.sqrt(rollouts),
        critic=critic,
        worlds=[tf.nest.map_structure(lambda x, t=t: x[t], picked["world"]) for t in range(shown)],
        rollouts=rollouts,
        simulated_steps=int(spent.sum()),
    )


def _play(
    task: Task, learner: Learner, replicas: Replicas
) -> tuple[Batch, np.ndarray, np.ndarray, int]:
    """The episodes, the time and row of each step to audit, and how many of those are shown."""
    collector = TensorCollector(task, learner, replicas)
    collector.record_worlds()
    carry, (batch,), _ = collector.play(collector.start(EVALUATION), 0, greedy=False)
    while batch.length < _LONGEST and not np.any(batch.terminated | batch.truncated, 0).all():
        carry, (later,), _ = collector.play(carry, batch.length // collector.length, greedy=False)
        batch = batch.then(later)
    envs, times = np.nonzero(np.logical_and.accumulate(batch.valid.numpy()).T)
    shown = min(_MOST_SHOWN, int((envs == 0).sum()))
    rest = np.random.default_rng(learner.config.seed).permutation(np.arange(shown, len(times)))
    kept = np.concatenate([np.arange(shown), rest[: _MOST_STEPS - shown]])
    return batch, times[kept], envs[kept], shown


def _per_step(task: Task, learner: Learner, batch: Batch) -> dict[str, Any]:
    """What the roll-outs start from, and the critic's advantage, each [T, B, ...]."""
    scaled = learner.scaled(batch)
    states = hidden_states(learner, scaled)
    found = {
        "world": worlds.recall(task, batch)[0],
        "step": Step(*(getattr(batch, name)[:-1] for name in Step._fields)),
        "actions": batch.actions,
        "before": states[:-1],
        "after": states[1:],
        "keys": step_keys(batch.keys, batch.length),
    }
    # A learner with its own `act` need not follow its distribution, so its actions are drawn.
    if learner.spec.action_kind != "discrete" or type(learner).act is not Learner.act:
        return found
    features = learner.team_policy.unroll(scaled)[0]
    probs = learner.team_policy.distribution(
        features[:-1], batch.action_mask[:-1], batch.actions
    ).probs
    if isinstance(learner, ActorCritic):
        outputs = learner.critic_outputs(learner.critic, scaled, features)[:-1]
        if outputs.shape[-1] > 1:
            q = learner.value_scale.denormalize(outputs)
            found["critic"] = ops.counterfactual_advantage(q, probs, batch.actions)
            if isinstance(learner, COMA):  # A subclass may have a baseline of its own.
                found["critic"] = ops.select(q, batch.actions) - learner.baseline(scaled, q, probs)
    return found | {"probs": probs}


def _gains(
    task: Task, learner: Learner, steps: dict[str, Any], rollouts: int, count: int, listed: bool
) -> tuple[tf.Tensor, tf.Tensor]:
    """For M steps: each roll-out's estimate [M, rollouts, N], and the steps simulated [M]."""
    spec, size = learner.spec, steps["keys"].shape[0]
    keys = merge(ops.fold(steps["keys"][:, None], tf.range(rollouts)))
    steps = repeat(steps, rollouts)
    step, taken, draws = steps["step"], steps["actions"], ops.fold(keys, 0)
    if listed:
        others, chances = alternatives.other_actions(spec, taken, step.action_mask, draws, count)
        chances *= ops.select(steps["probs"][:, None], others)
    else:
        others, chances = alternatives.drawn_actions(learner, step, steps["before"], draws, count)
    actions, chances = alternatives.joint_actions(taken, others, chances, step.alive)

    shared = (steps["world"], step.alive, steps["after"], ops.fold(keys, 1), ops.fold(keys, 2))
    world, *rest = repeat(shared, chances.shape[1])
    fork = worlds.Fork(world, merge(actions), *rest)
    ending = worlds.play_on(worlds.exact(task, learner), learner, fork, _horizon(learner), greedy=False)
    returns = ending.agent_rewards
    if learner.settings.reward == "team":
        returns = ending.rewards[:, None] + tf.zeros_like(returns)
    returns, played = split((returns, ending.steps), chances.shape)
    returns = own(returns[None])[0]
    weights = by_agent(chances[None], spec.num_agents)[0, :, 1:]
    gains = tf.reduce_sum(tf.where(weights > 0, weights * (returns[:, :1] - returns[:, 1:]), 0), 1)
    played = tf.reshape(tf.where(chances > 0, played, 0.0), [size, -1])
    return split(gains, (size, rollouts)), tf.reduce_sum(played, 1)


def _horizon(learner: Learner) -> int:
    gamma, limit = learner.settings.gamma, learner.spec.episode_limit or _LONGEST
    if gamma in (0, 1):
        return limit if gamma else 1
    return min(limit, math.ceil(math.log(_NEGLIGIBLE_DISCOUNT) / math.log(gamma)))
