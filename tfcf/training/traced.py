"""A `tf.function` that is cheap to call."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf


class Traced:
    """Takes nests of tensors and arrays, and is traced once for each set of shapes.

    `tf.function` spends about 0.3 ms of Python on each argument of each call, which is more than
    a policy step or a small update takes.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = tf.function(lambda *arguments: function(*arguments), autograph=False)
        self._traces: dict[Any, Any] = {}

    def __call__(self, *arguments: Any) -> Any:
        tensors = [
            leaf if isinstance(leaf, tf.Tensor) else tf.constant(leaf)
            for leaf in tf.nest.flatten(arguments)
        ]
        key = (_dict_keys(arguments), *((tuple(t.shape), t.dtype.name) for t in tensors))
        if key not in self._traces:
            nested = tf.nest.pack_sequence_as(arguments, tensors)
            self._traces[key] = self._function.get_concrete_function(*nested)
        trace = self._traces[key]
        results = iter(trace.inference_fn.call_flat(*tensors, *trace.captured_inputs) or ())
        like = trace.structured_outputs
        leaves = [None if leaf is None else next(results) for leaf in tf.nest.flatten(like)]
        return tf.nest.pack_sequence_as(like, leaves)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._function, name)


def _dict_keys(nest: Any) -> tuple[Any, ...]:
    """What, beside its tensors, tells one call's nest from another's: the names of extras."""
    if isinstance(nest, dict):
        return tuple(sorted(nest))
    if isinstance(nest, list | tuple):
        return tuple(map(_dict_keys, nest))
    return ()
