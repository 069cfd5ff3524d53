"""Running means and standard deviations, the same on every replica."""

import keras
import numpy as np
import tensorflow as tf

from tfcf.ops.reduce import replica_sums, weighted


class Normalizer(keras.layers.Layer):
    """Standardises values whose last axes have `shape`.

    Args:
        min_std: Keeps a nearly constant feature from being blown up.
        min_rate: The least weight of a new batch; above 0, old statistics fade.
        pool: [N, N], for `shape` [N, F]: 1 where two agents pool their statistics.
    """

    def __init__(
        self,
        shape: tuple[int, ...] = (),
        min_std: float = 0.1,
        min_rate: float = 0.0,
        pool: np.ndarray | None = None,
    ) -> None:
        super().__init__(dtype="float32")
        self.min_std, self.min_rate, self.pool = min_std, min_rate, pool
        self.count, self.mean, self.variance = (
            self.add_weight(shape=shape, initializer=start, trainable=False)
            for start in ("zeros", "zeros", "ones")
        )
        self.built = True

    def std(self) -> tf.Tensor:
        return tf.maximum(tf.sqrt(self.variance), self.min_std)

    def normalize(self, values: tf.Tensor) -> tf.Tensor:
        return (values - self.mean) / self.std()

    def denormalize(self, values: tf.Tensor) -> tf.Tensor:
        return values * self.std() + self.mean

    def observe(self, values: tf.Tensor, mask: tf.Tensor) -> None:
        """Counts `values` under `mask`. The statistics move after the calling function returns."""
        # Sums about the old mean lose less to rounding than raw ones.
        offsets = values - self.mean
        products, weights = weighted(offsets, mask)
        squares, _ = weighted(offsets * offsets, mask)
        leading = list(range(len(values.shape) - len(self.mean.shape)))
        sums = tf.stack([tf.reduce_sum(x, leading) for x in (weights, products, squares)])
        sums = sums if self.pool is None else _pooled(sums, self.pool)
        replica_sums.get().defer(self._absorb, tf.stop_gradient(sums))

    def _absorb(self, sums: tf.Tensor) -> None:
        # A NaN is about to stop the run; it must not reach the statistics first.
        count, offset, square = tf.unstack(
            tf.where(tf.reduce_all(tf.math.is_finite(sums)), sums, 0.0)
        )
        offset, square = (tf.math.divide_no_nan(x, count) for x in (offset, square))
        rate = tf.where(count > 0, tf.maximum(count / (self.count + count), self.min_rate), 0.0)
        variance = (1 - rate) * self.variance + rate * square - tf.square(rate * offset)
        self.variance.assign(tf.maximum(variance, 0.0))
        self.mean.assign(self.mean + rate * offset)
        self.count.assign(self.count + count)


def _pooled(sums: tf.Tensor, pool: np.ndarray) -> tf.Tensor:
    """`pool @ sums`. A GPU may round a matrix product to 10 bits, too few for a variance."""
    groups, group_of = np.unique(pool, axis=0, return_inverse=True)
    by_group = tf.reduce_sum(sums[:, None] * groups[:, :, None], 2)
    return tf.gather(by_group, group_of.ravel(), axis=1)
