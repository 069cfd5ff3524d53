"""Compiles only a graph's loops, so that they can run side by side.

On a CPU, one XLA program runs a loop of small products on one core. TensorFlow's own executor runs
independent programs on several, and few of the ops around them need compiling at all.
"""

import threading
from collections.abc import Callable
from typing import Any

import tensorflow as tf

# Each replica is traced in a thread of its own.
_current = threading.local()


class Pieces:
    """The loops compiled so far, for the graphs of one run."""

    def __init__(self) -> None:
        self.programs: dict[object, Callable[..., Any]] = {}

    def around(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """`function`, with each `piece` that it calls compiled."""

        def in_pieces(*arguments: Any) -> Any:
            _current.pieces = self
            try:
                return function(*arguments)
            finally:
                _current.pieces = None

        return in_pieces


def in_use() -> bool:
    return getattr(_current, "pieces", None) is not None


def in_halves(function: Callable[..., tf.Tensor], *tensors: tf.Tensor) -> tf.Tensor:
    """`function(*tensors)`, for tensors [*, rows, ...] whose rows are independent.

    Among pieces it is called on each half of the rows.
    """
    if not in_use() or tensors[0].shape[1] % 2:
        return function(*tensors)
    halves = zip(*(tf.split(tensor, 2, 1) for tensor in tensors), strict=True)
    return tf.concat([function(*half) for half in halves], 1)


def piece(key: object, function: Callable[..., Any], *arguments: Any) -> Any:
    """`function(*arguments)`, for nests of tensors. No gradient may be asked of it.

    Functions with equal keys must compute the same, as they share one program.
    """
    if not _compiles(arguments):
        return function(*arguments)
    # A tape that watched an argument would have the function's gradient traced as well.
    return _program(key, function)(*tf.nest.map_structure(tf.stop_gradient, arguments))


def fused(function: Callable[..., Any], *arguments: Any) -> Any:
    """As `piece`, with gradients, for a few ops that are slow outside XLA."""
    return (_program(function, function) if _compiles(arguments) else function)(*arguments)


def _compiles(arguments: Any) -> bool:
    """Tensors whose shape varies would be compiled again for each one."""
    return in_use() and all(
        leaf.shape.is_fully_defined() for leaf in tf.nest.flatten(arguments) if tf.is_tensor(leaf)
    )


def _program(key: object, function: Callable[..., Any]) -> Callable[..., Any]:
    programs = _current.pieces.programs
    if key not in programs:
        programs[key] = tf.function(function, jit_compile=True, autograph=False)
    return programs[key]
