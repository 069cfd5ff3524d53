"""Sums over all replicas, for code that XLA compiles one replica at a time.

XLA cannot compile an all-reduce on every device, so the sums are lifted out of the function. With
several replicas it is called twice: once to record each replica's sums (the compiler drops all
other work), and once more with their totals handed back in order. So a sum's input must not
depend on another sum, or lie inside `tf.cond` or `tf.while_loop`.
"""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

import tensorflow as tf

from tfcf.ops.reduce import ReplicaSums, replica_sums


@dataclass
class LiftedSums(ReplicaSums):
    """What one call of a function needs summed over the replicas.

    Attributes:
        totals: The sums over all replicas, if they are known yet.
        local: This replica's sums.
        deferred: Sums whose totals are wanted only after the call, each with its receiver.
    """

    totals: Sequence[tf.Tensor] | None = None
    local: list[tf.Tensor] = field(default_factory=list)
    deferred: list[tuple[Callable[[tf.Tensor], None], tf.Tensor]] = field(default_factory=list)

    def total(self, local: tf.Tensor) -> tf.Tensor:
        self.local.append(local)
        return local if self.totals is None else self.totals[len(self.local) - 1]

    def defer(self, receiver: Callable[[tf.Tensor], None], local: tf.Tensor) -> None:
        self.deferred.append((receiver, local))


@contextlib.contextmanager
def lifted_sums(totals: Sequence[tf.Tensor] | None = None) -> Iterator[LiftedSums]:
    sums = LiftedSums(totals)
    token = replica_sums.set(sums)
    try:
        yield sums
    finally:
        replica_sums.reset(token)
