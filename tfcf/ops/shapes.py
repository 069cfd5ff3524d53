"""Reshapes the leading axes of every tensor in a nest, to treat many steps as rows."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf


def merge(nest: Any, axes: int = 2) -> Any:
    """Joins the leading `axes` of each tensor into one."""
    return _each(lambda x: tf.reshape(x, [math.prod(x.shape[:axes]), *x.shape[axes:]]), nest)


def split(nest: Any, leading: Sequence[int]) -> Any:
    """Undoes `merge`."""
    return _each(lambda x: tf.reshape(x, [*leading, *x.shape[1:]]), nest)


def repeat(nest: Any, count: int) -> Any:
    """[R, ...] -> [R * count, ...], each row `count` times running."""
    return merge(
        _each(lambda x: tf.broadcast_to(x[:, None], [x.shape[0], count, *x.shape[1:]]), nest)
    )


def _each(function: Callable[[tf.Tensor], tf.Tensor], nest: Any) -> Any:
    return tf.nest.map_structure(lambda x: None if x is None else function(x), nest)
