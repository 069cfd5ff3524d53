"""One-step games in which the team's joint action picks an entry of a pay-off table."""

import math
from typing import Any, Literal

import numpy as np
import tensorflow as tf

from tfcf.config.section import Section
from tfcf.envs.canvas import BLUE, FLOOR, INK, Canvas
from tfcf.envs.task import Outcome, Task, View
from tfcf.errors import UsageError
from tfcf.spec import AgentSpec, EnvSpec

# Claus and Boutilier (1998).
_GAMES = {
    "climbing": [[11, -30, 0], [-30, 7, 6], [0, 0, 5]],
    "penalty": [[10, 0, -100], [0, 2, 0], [-100, 0, 10]],
}


class MatrixOptions(Section):
    game: Literal["climbing", "penalty"] | None = None
    payoff: Any = None
    """A table with one axis for each agent, in place of a named game."""


class Matrix(Task):
    """A world is the joint action just taken, int32 [B, N], and -1 before the step."""

    def __init__(self, options: MatrixOptions) -> None:
        self.payoff = _payoff(options)
        self.spec = EnvSpec(
            agents=tuple(
                AgentSpec(f"agent_{i}", 1, (size,)) for i, size in enumerate(self.payoff.shape)
            ),
            state_size=1,
            episode_limit=1,
        )

    def reset(self, keys: tf.Tensor) -> tf.Tensor:
        return tf.fill([keys.shape[0], self.spec.num_agents], -1)

    def step(
        self, world: tf.Tensor, actions: tf.Tensor, keys: tf.Tensor
    ) -> tuple[tf.Tensor, Outcome]:
        shape = self.payoff.shape
        strides = [math.prod(shape[i + 1 :]) for i in range(len(shape))]
        reward = tf.gather(self.payoff.ravel(), tf.reduce_sum(actions * tf.constant(strides), 1))
        over = tf.ones_like(reward, tf.bool)
        return actions, Outcome(tf.tile(reward[:, None], [1, len(shape)]), over, ~over)

    def observe(self, world: tf.Tensor) -> View:
        batch, n = world.shape
        return View(
            observations=tf.ones([batch, n, 1]),
            state=tf.ones([batch, 1]),
            legal=tf.tile(self.spec.possible_actions()[None], [batch, 1, 1]),
            present=tf.ones([batch, n], tf.bool),
        )

    def render(self, world: np.ndarray) -> np.ndarray:
        """The first two agents' table, at the others' actions, with the played entry marked."""
        table = self.payoff[(slice(None),) * min(2, len(world)) + tuple(np.maximum(world[2:], 0))]
        table = table.reshape(len(table), -1)
        played = (world[0], world[1] if len(world) > 1 else 0)
        canvas = Canvas((0, -table.shape[0]), (table.shape[1], 0), 360)
        for (row, column), value in np.ndenumerate(table):
            colour = BLUE if (row, column) == played else FLOOR
            canvas.box((column + 0.03, -row - 0.97), (column + 0.97, -row - 0.03), colour)
            canvas.text(column + 0.5, -row - 0.5, f"{value:.4g}", INK, 0.26)
        return canvas.pixels()


def _payoff(options: MatrixOptions) -> np.ndarray:
    if options.payoff is None:
        return np.array(_GAMES[options.game or "climbing"], np.float32)
    if options.game is not None:
        raise UsageError("env.kwargs: give either `game` or `payoff`, not both.")
    expected = "env.kwargs.payoff must be nested lists of numbers, with one level for each agent"
    try:
        table = np.array(options.payoff, np.float64)
    except (TypeError, ValueError, OverflowError) as error:
        raise UsageError(f"{expected} and equal lengths on each level ({error}).") from error
    if table.ndim == 0 or table.size == 0:
        raise UsageError(f"{expected}, but it is {options.payoff!r}.")
    if not (np.abs(table) <= np.finfo(np.float32).max).all():
        raise UsageError(f"{expected}, but it has an entry that is missing, NaN or infinite.")
    return table.astype(np.float32)
