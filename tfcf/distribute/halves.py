"""Keeps a second CPU core busy, by running a loop on two halves of its rows at once.

One XLA program runs a loop of small matrix products on one core, but TensorFlow runs independent
programs side by side. So each half of a rollout is a program of its own. In a small update, each
half of a recurrent loop is one, and the few ops around the loops are not compiled at all.
"""

from collections.abc import Callable, Hashable
from typing import Any

import tensorflow as tf

from tfcf.learners.base import Learner
from tfcf.networks.unrolling import LoopRunner, loop_runner

# Beyond these sizes XLA shares each op among the cores, and fusing the ops saves more.
_SMALL_TEAM, _FEW_AGENT_ROWS = 8, 512


def suits_update(learner: Learner) -> bool:
    """Whether the learner's update is mostly a recurrent loop of small products."""
    config, agents = learner.config, learner.spec.num_agents
    rows = config.replay.batch_size if learner.off_policy else config.env.num_envs
    # Attention is many small ops outside the loop, and they need fusing.
    attends = config.network.entities and not config.network.blind
    small = agents <= _SMALL_TEAM and rows * agents <= _FEW_AGENT_ROWS
    return bool(learner.hidden_state_size) and small and not attends


def in_halves(function: Callable[[Any], Any], rows: Any) -> list[Any]:
    """The results of `function` on each half of a nest of tensors that lead with their rows."""
    halves = zip(*(tf.split(leaf, 2) for leaf in tf.nest.flatten(rows)), strict=True)
    return [function(tf.nest.pack_sequence_as(rows, half)) for half in halves]


class HalvedLoops(LoopRunner):
    """Splits each recurrent loop in two, and compiles nothing else."""

    def __init__(self) -> None:
        self._programs: dict[Hashable, Callable[..., Any]] = {}

    def around(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """`function`, with its recurrent loops run by this."""

        def with_halved_loops(*arguments: Any) -> Any:
            token = loop_runner.set(self)
            try:
                return function(*arguments)
            finally:
                loop_runner.reset(token)

        return with_halved_loops

    def over_rows(self, function: Callable[..., tf.Tensor], *tensors: tf.Tensor) -> tf.Tensor:
        if tensors[0].shape[1] % 2:
            return function(*tensors)
        halves = zip(*(tf.split(tensor, 2, 1) for tensor in tensors), strict=True)
        return tf.concat([function(*half) for half in halves], 1)

    def run(self, name: Hashable, loop: Callable[..., Any], *arguments: Any) -> Any:
        if name not in self._programs:
            self._programs[name] = tf.function(loop, jit_compile=True, autograph=False)
        return self._programs[name](*arguments)
