"""A cheap task with any spaces, whose short episodes hold every case that a learner must mask."""

from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from tfcf import ops
from tfcf.envs.task import Outcome, Task, View
from tfcf.spec import ActionKind, AgentSpec, Entities, EnvSpec

_LIMIT = 4
_END_CHANCE = 0.2
_LEGAL_CHANCE = 0.7
_CHOICES: dict[ActionKind, tuple[int, ...]] = {
    "discrete": (4,),
    "multi_discrete": (3, 2),
    "two_level": (2, 3),
    "continuous": (),
    "hybrid": (3,),
}


def small_spec(kind: ActionKind) -> EnvSpec:
    """Three like agents with actions of that kind."""
    values = 2 if kind in ("continuous", "hybrid") else 0
    agents = tuple(
        AgentSpec(f"agent_{index}", 5, _CHOICES[kind], (-1.0,) * values, (1.0,) * values)
        for index in range(3)
    )
    entities = (Entities(1, 2, 2, first_action=2 if kind == "discrete" else None),)
    return EnvSpec(
        agents, 6, two_level=kind == "two_level", masked=kind != "continuous", entities=entities
    )


class World(NamedTuple):
    """noise [B, *] makes what is seen, lifetimes [B, N] say who dies when, time is [B]."""

    noise: tf.Tensor
    lifetimes: tf.Tensor
    time: tf.Tensor


class Probe(Task):
    """Random sights, masks, deaths, true ends and time limits. There is nothing to learn."""

    def __init__(self, spec: dict[str, Any]) -> None:
        self.spec = EnvSpec.from_json(spec)
        agents, width = self.spec.num_agents, self.spec.observation_size
        # Observations, state, legal masks, rewards, and the draw that ends an episode.
        self.parts = [agents * width, self.spec.state_size, agents * self.spec.num_actions]
        self.parts += [agents, 1]
        self.unpadded = np.array(
            [np.arange(width) < agent.observation_size for agent in self.spec.agents], np.float32
        )
        starts = [0] if self.spec.two_level else np.cumsum([0, *self.spec.choices])
        self.always_legal = np.isin(np.arange(self.spec.num_actions), starts) | (
            not self.spec.masked
        )

    def reset(self, keys: tf.Tensor) -> World:
        size = sum(self.parts)
        draws = ops.uniform(keys, [size + self.spec.num_agents])
        return World(draws[:, :size], 1.5 * _LIMIT * draws[:, size:], tf.zeros(keys.shape))

    def step(self, world: World, actions: tf.Tensor, keys: tf.Tensor) -> tuple[World, Outcome]:
        world = World(ops.uniform(keys, [sum(self.parts)]), world.lifetimes, world.time + 1)
        *_, noise, ending = tf.split(world.noise, self.parts, 1)
        played = tf.reshape(tf.cast(actions, tf.float32), [*noise.shape, -1])
        rewards = noise + tf.sin(tf.reduce_sum(played, -1))
        terminated = ending[:, 0] < _END_CHANCE
        won = terminated if self.spec.has_wins else None
        return world, Outcome(rewards, terminated, ~terminated & (world.time >= _LIMIT), won)

    def observe(self, world: World) -> View:
        seen, state, legal, *_ = tf.split(world.noise, self.parts, 1)
        team = world.lifetimes.shape
        legal = tf.reshape(legal, [*team, self.spec.num_actions]) < _LEGAL_CHANCE
        survivor = world.lifetimes >= tf.reduce_max(world.lifetimes, 1, keepdims=True)
        return View(
            observations=tf.reshape(seen, [*team, -1]) * self.unpadded,
            state=state,
            legal=(legal | self.always_legal) & self.spec.possible_actions(),
            present=survivor | (world.time[:, None] < world.lifetimes),
        )
