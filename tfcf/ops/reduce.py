"""Means over the whole batch, when each replica holds only its share.

XLA cannot compile an all-reduce on every device, so the sums that a function needs are lifted out
of it. With several replicas the trainer calls the function twice: once to record each replica's
sums (the compiler drops all other work), and once more with their totals handed back in order.
So a sum's input must not depend on another sum, or lie inside `tf.cond` or `tf.while_loop`.
"""

import contextlib
import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

import tensorflow as tf


@dataclass
class Ledger:
    """What one call of a function needs summed over the replicas.

    Attributes:
        totals: The sums over all replicas, if they are known yet.
        local: This replica's sums.
        deferred: Sums whose totals are wanted only after the call, each with its receiver.
    """

    totals: Sequence[tf.Tensor] | None = None
    local: list[tf.Tensor] = field(default_factory=list)
    deferred: list[tuple[Callable[[tf.Tensor], None], tf.Tensor]] = field(default_factory=list)


# Each replica is traced in a thread of its own.
_current = threading.local()


@contextlib.contextmanager
def keep_ledger(totals: Sequence[tf.Tensor] | None = None) -> Iterator[Ledger]:
    _current.ledger = Ledger(totals)
    try:
        yield _current.ledger
    finally:
        _current.ledger = None


def total(local: tf.Tensor) -> tf.Tensor:
    """The sum of `local` over the replicas, without gradient."""
    local = tf.stop_gradient(local)
    ledger = getattr(_current, "ledger", None)
    if ledger is None:
        return local
    ledger.local.append(local)
    return local if ledger.totals is None else ledger.totals[len(ledger.local) - 1]


def defer(receiver: Callable[[tf.Tensor], None], local: tf.Tensor) -> None:
    """Has the trainer call `receiver` with the sum over replicas, after the current function."""
    ledger = getattr(_current, "ledger", None)
    if ledger is not None:
        ledger.deferred.append((receiver, tf.stop_gradient(local)))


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
