"""A tensor task of your own: agents on a line must all stand on one marked cell.

python -m tfcf.run --config coma_smac --set env.name=examples.custom_task:Rendezvous
"""

from typing import NamedTuple

import tensorflow as tf

from tfcf.envs import AgentSpec, EnvSpec, Outcome, Task, View
from tfcf.ops import uniform

LIMIT = 20


class World(NamedTuple):
    cells: tf.Tensor  # int32 [B, N]
    goal: tf.Tensor  # int32 [B, 1]
    steps: tf.Tensor  # int32 [B]


class Rendezvous(Task):
    """Actions 0, 1 and 2 go left, stay and go right. An agent sees only its own way to the goal."""

    def __init__(self, agents: int = 2, length: int = 7) -> None:
        self.length = length
        self.spec = EnvSpec(
            agents=tuple(AgentSpec(f"agent_{i}", 1, choices=(3,)) for i in range(agents)),
            state_size=agents + 1,
            masked=True,
            has_wins=True,
            episode_limit=LIMIT,
        )

    def reset(self, keys: tf.Tensor) -> World:
        cells = tf.cast(self.length * uniform(keys, [self.spec.num_agents + 1]), tf.int32)
        return World(cells[:, 1:], cells[:, :1], tf.zeros_like(keys, tf.int32))

    def step(self, world: World, actions: tf.Tensor, keys: tf.Tensor) -> tuple[World, Outcome]:
        world = World(world.cells + actions - 1, world.goal, world.steps + 1)
        met = tf.reduce_all(world.cells == world.goal, axis=1)
        rewards = tf.where(met[:, None], tf.ones_like(actions, tf.float32), -0.02)
        return world, Outcome(rewards, met, truncated=~met & (world.steps >= LIMIT), won=met)

    def observe(self, world: World) -> View:
        everyone = tf.ones_like(world.cells, tf.bool)
        return View(
            observations=tf.cast(world.goal - world.cells, tf.float32)[..., None],
            state=tf.cast(tf.concat([world.goal, world.cells], 1), tf.float32) / self.length,
            legal=tf.stack([world.cells > 0, everyone, world.cells < self.length - 1], axis=2),
            present=everyone,
        )
