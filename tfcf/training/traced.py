"""A `tf.function` that is cheap to call."""

from collections.abc import Callable, Iterator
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
        key = (_dict_keys(arguments), *((tuple(t.shape), t.dtype) for t in tensors))
        if key not in self._traces:
            nested = tf.nest.pack_sequence_as(arguments, tensors)
            self._traces[key] = self._function.get_concrete_function(*nested)
        trace = self._traces[key]
        results = iter(trace.inference_fn.call_flat(*tensors, *trace.captured_inputs) or ())
        return _filled(trace.structured_outputs, results)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._function, name)


def _dict_keys(nest: Any) -> tuple[Any, ...]:
    """What, beside its tensors, tells one call's nest from another's: the names of extras."""
    if isinstance(nest, dict):
        return tuple(sorted(nest))
    if isinstance(nest, list | tuple):
        return tuple(map(_dict_keys, nest))
    return ()


def _filled(like: Any, tensors: Iterator[tf.Tensor]) -> Any:
    """The nest `like`, with the next of `tensors` for each leaf but None."""
    if not tf.nest.is_nested(like):
        return None if like is None else next(tensors)
    # `pack_sequence_as` is slow on the commonest kinds.
    if type(like) in (list, tuple):
        return type(like)([_filled(part, tensors) for part in like])
    if isinstance(like, tuple) and hasattr(like, "_fields"):
        return type(like)(*(_filled(part, tensors) for part in like))
    return tf.nest.pack_sequence_as(like, [_filled(x, tensors) for x in tf.nest.flatten(like)])
