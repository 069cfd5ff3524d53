"""How each family of learners uses branches. Shapes are those of `tfcf.replay.branches`."""

from typing import TYPE_CHECKING

import tensorflow as tf

from tfcf import ops
from tfcf.batch import Batch
from tfcf.learners import central
from tfcf.learners.branch_values import (
    agent_branch_returns,
    backed_up,
    ends,
    mean_of_present,
    paired_loss,
)
from tfcf.learners.loss import Loss
from tfcf.networks.actions import ActionDistribution, encode_actions
from tfcf.networks.critic import Critic
from tfcf.replay.branches import FEEDS_ACTOR, Branches, by_agent, own

if TYPE_CHECKING:
    from tfcf.learners.actor_critic import ActorCritic
    from tfcf.learners.ddpg import IDDPG
    from tfcf.learners.iql import IQL, VDN

RETURNS, LUCK = "branch_returns", "branch_luck"


def independent_q(learner: "IQL", batch: Batch, branches: Branches, q: tf.Tensor) -> Loss:
    """IQL. `q` is [T + 1, B, N, A]."""
    agents = learner.spec.num_agents
    last = ends(learner, batch, branches, learner.target_actor, alone=True)
    present = own(branches.present)
    values = tf.reshape(_best_q(learner, last), present.shape)
    if learner.settings.reward == "own":
        rewards, instead = own(branches.agent_rewards), 0.0
    else:
        # An agent that is gone takes its team-mates' value, here that of the stem.
        rewards = by_agent(branches.rewards, agents)
        instead = mean_of_present(values[:, :, :1], present[:, :, :1])
    values = tf.where(present, values, instead)
    returns = backed_up(rewards, by_agent(branches.discount, agents), values)
    return paired_loss(branches, ops.select(q[:-1, :, None], own(branches.actions)), returns)


def mixed_q(learner: "VDN", batch: Batch, branches: Branches, q: tf.Tensor) -> Loss:
    """VDN and QMIX: the team's Q of each branch's joint action."""
    agents, shape = learner.spec.num_agents, branches.share.shape
    last = ends(learner, batch, branches, learner.target_actor)
    best = tf.where(last.present, _best_q(learner, last), 0.0)
    values = tf.reshape(learner.mix(best, last.state, target=True), shape)
    returns = backed_up(branches.rewards, branches.discount, values)
    chosen = tf.where(batch.acting[:, :, None], ops.select(q[:-1, :, None], branches.actions), 0.0)
    state = tf.broadcast_to(batch.state[:-1, :, None], [*shape, learner.spec.state_size])
    team_q = learner.mix(chosen, state, target=False)
    return paired_loss(branches, by_agent(team_q, agents), by_agent(returns, agents))


def _best_q(learner: "IQL", last: Batch) -> tf.Tensor:
    """The target network alone: the bias that double Q removes mostly cancels in differences."""
    q = learner.q_values(learner.target_actor.unroll(last), last.legal)
    return ops.select(q, ops.legal_argmax(q, last.legal))


def critic_returns(
    learner: "ActorCritic", critic: Critic, batch: Batch, branches: Branches
) -> tf.Tensor:
    """The branches' returns under a critic of Q or of state values, [T, B, J, N]."""
    last = ends(learner, batch, branches, learner.actor)
    features = learner.actor.features(last)
    policy = learner.policy(learner.actor.head(features[0]), last.legal[0])
    last = last.replace(next_actions=policy.sample(last.keys))
    outputs = learner.critic_outputs(critic, last, features)
    values = (
        outputs[..., 0] if outputs.shape[-1] == 1 else tf.reduce_sum(policy.probs * outputs, -1)
    )
    return agent_branch_returns(learner, branches, learner.value_scale.denormalize(values))


def q_critic_targets(learner: "ActorCritic", critic: Critic, batch: Batch) -> dict[str, tf.Tensor]:
    """COMA: the return of each agent's own branches, [T, B, 1 + K, N], if there are any."""
    branches = Branches.of(batch)
    return {RETURNS: own(critic_returns(learner, critic, batch, branches))} if branches else {}


def q_critic(
    learner: "ActorCritic", batch: Batch, outputs: tf.Tensor, targets: dict[str, tf.Tensor]
) -> dict[str, Loss]:
    """COMA: trains the Q values [T, B, N, A] that its baseline averages over."""
    if not (branches := Branches.of(batch)):
        return {}
    estimates = ops.select(outputs[:, :, None], own(branches.actions))
    returns = learner.value_scale.normalize(targets[RETURNS])
    return {"branch_loss": paired_loss(branches, estimates, returns)}


def all_actions(
    learner: "ActorCritic", batch: Batch, policy: ActionDistribution, targets: dict[str, tf.Tensor]
) -> dict[str, Loss]:
    """COMA under `feeds: all`: the actor raises its expected return over an agent's branches.

    Summing over the actions, each with its probability, needs no correction for who chose them.
    Probabilities add up to 1, so taking the stem's return off each leaves the gradient as it is.
    """
    if FEEDS_ACTOR not in batch.extras or not (branches := Branches.of(batch)):
        return {}
    share = by_agent(branches.share, learner.spec.num_agents)[:, :, 1:]
    mask = batch.actor_mask & batch.extras[FEEDS_ACTOR][..., None]
    gains = targets[RETURNS][:, :, 1:] - targets[RETURNS][:, :, :1]
    exists = (share > 0) & mask[:, :, None]
    if learner.settings.normalize_advantages:
        gains = ops.standardize(gains, exists, center=False)
    chances = ops.select(policy.probs[:, :, None], own(branches.actions)[:, :, 1:])
    expected = tf.reduce_sum(share * chances * tf.where(exists, gains, 0.0), 2)
    return {"actor_loss": Loss(-expected, mask)}


def v_critic_targets(learner: "ActorCritic", batch: Batch) -> dict[str, tf.Tensor]:
    """The luck of the actions drawn in each step, [T, B, N], if there are branches.

    It is the stem's return less the policy's mean over an agent's branches, summed over the agents.
    """
    if not (branches := Branches.of(batch)):
        return {}
    chances = branches.share[:, :, 1:]
    if learner.spec.action_kind == "discrete":
        probs = learner.policy_at(batch, learner.actor.features(batch)).probs
        likely = ops.select(probs[:, :, None], own(branches.actions)[:, :, 1:])
        chances *= tf.reshape(likely, chances.shape)
    returns = critic_returns(learner, learner.critic, batch, branches)
    terms = chances[..., None] * (returns[:, :, :1] - returns[:, :, 1:])
    return {LUCK: tf.stop_gradient(tf.reduce_sum(tf.where(chances[..., None] > 0, terms, 0.0), 2))}


def without_luck(batch: Batch, returns: tf.Tensor, targets: dict[str, tf.Tensor]) -> tf.Tensor:
    """A state value's targets [T, B, N], less noisy. Luck has mean 0, so they keep their mean."""
    branches = Branches.of(batch)
    return returns - branches.weight[:, :, :1] * targets[LUCK] if branches else returns


def ddpg_targets(learner: "IDDPG", batch: Batch) -> dict[str, tf.Tensor]:
    """DDPG: the return of each agent's own branches, [T, B, 1 + K, N], if there are any."""
    if not (branches := Branches.of(batch)):
        return {}
    values = learner.target_values(ends(learner, batch, branches, learner.target_actor))
    return {RETURNS: own(agent_branch_returns(learner, branches, values))}


def ddpg_critic(
    learner: "IDDPG", batch: Batch, known: tf.Tensor, targets: dict[str, tf.Tensor]
) -> dict[str, Loss]:
    """DDPG: Q of each own alternative beside the others' real actions. known: [T + 1, B, N, *]."""
    if not (branches := Branches.of(batch)):
        return {}
    played = central.joint_actions(learner.spec, batch)
    tried = encode_actions(learner.spec, own(branches.actions))
    # The critic wants every entry, but the last has no step to branch from.
    tried = tf.concat([tried, tf.zeros_like(tried[:1])], 0)
    estimates = [
        learner.q_values(learner.critic, batch, tf.concat([known, actions], -1), played)[:-1]
        for actions in tf.unstack(tried, axis=2)
    ]
    return {"branch_loss": paired_loss(branches, tf.stack(estimates, 2), targets[RETURNS])}
