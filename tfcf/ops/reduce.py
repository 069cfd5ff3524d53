"""Means over the whole batch, when each replica holds only its share of the rows."""

from collections.abc import Callable
from contextvars import ContextVar

import tensorflow as tf


class ReplicaSums:
    """Sums over the replicas, outside an update. `tfcf.distribute` replaces it during one."""

    def total(self, local: tf.Tensor) -> tf.Tensor:
        """The sum of every replica's `local`."""
        return local

    def defer(self, receiver: Callable[[tf.Tensor], None], local: tf.Tensor) -> None:
        """Calls `receiver` with that sum after the current step of an update, if there is one."""


_OUTSIDE_AN_UPDATE = ReplicaSums()
replica_sums = ContextVar("replica_sums", default=_OUTSIDE_AN_UPDATE)


def total(local: tf.Tensor) -> tf.Tensor:
    """The sum of `local` over the replicas, without gradient."""
    return replica_sums.get().total(tf.stop_gradient(local))


def weighted(values: tf.Tensor, mask: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """`values` times a bool or float `mask`, 0 even for a masked NaN; and the mask, broadcast."""
    weights = tf.cast(mask, tf.float32) + tf.zeros_like(values)
    return tf.where(weights > 0, values, 0.0) * weights, weights


def masked_mean(values: tf.Tensor, mask: tf.Tensor) -> tf.Tensor:
    """This replica's share of the whole batch's mean under `mask`; 0 if the mask is empty.

    The shares, and their gradients, add up to the mean's.
    """
    products, weights = weighted(values, mask)
    return tf.math.divide_no_nan(tf.reduce_sum(products), total(tf.reduce_sum(weights)))


def standardize(values: tf.Tensor, mask: tf.Tensor, center: bool = True) -> tf.Tensor:
    """`values` at unit size over the whole batch under `mask`, and 0 outside it.

    With `center` the mean is taken off first.
    """
    products, weights = weighted(values, mask)
    values = tf.where(weights > 0, values, 0.0)
    sums = total(tf.stack([tf.reduce_sum(x) for x in (weights, products, products * values)]))
    mean, square = tf.unstack(tf.math.divide_no_nan(sums[1:], sums[0]))
    if center:
        values -= mean
        # The relative term covers the rounding in `square - mean²` when all values are equal.
        square = tf.maximum(square - mean * mean, 1e-6 * square)
    return tf.where(weights > 0, values / tf.sqrt(square + 1e-12), 0.0)
