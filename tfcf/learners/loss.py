"""What a learner returns from `losses`."""

from typing import Any, NamedTuple

import tensorflow as tf

from tfcf.batch import Batch
from tfcf.extras import IMPORTANCE

Tensors = dict[str, tf.Tensor]

_MOMENTS = [f"explained_variance/{name}" for name in ("return", "return2", "error", "error2")]


class Loss(NamedTuple):
    """One term of the objective, element by element. Its mean is logged under its name.

    Attributes:
        values: float32 [T, B, ...].
        mask: bool or float, of the same rank: which elements count, or how much. The rows'
            weights are applied on top.
        weight: The term's factor in the objective. With 0 it is only logged.
        trains: The only Keras layer that this term may change. Default: any.
    """

    values: tf.Tensor
    mask: tf.Tensor
    weight: float = 1.0
    trains: Any = None


def importance_mask(batch: Batch) -> tf.Tensor:
    """`batch.acting` [T, B, N], times the weights of the `importance` transform, if any."""
    if IMPORTANCE not in batch.extras:
        return batch.acting
    return tf.where(batch.acting, batch.extras[IMPORTANCE], 0.0)


def explained_variance(values: tf.Tensor, returns: tf.Tensor, mask: tf.Tensor) -> dict[str, Loss]:
    """Terms of weight 0 that log 1 - Var(returns - values) / Var(returns). Each is [T, B, ...].

    A ratio cannot be summed over replicas, so they hold its moments, and the trainer divides.
    """
    errors = tf.stop_gradient(returns - values)
    moments = (returns, returns * returns, errors, errors * errors)
    return {name: Loss(moment, mask, 0) for name, moment in zip(_MOMENTS, moments, strict=True)}


def with_explained_variance(metrics: dict[str, float]) -> dict[str, float]:
    """`metrics`, with the ratio in place of its moments. It is 0 if the returns do not vary."""
    if _MOMENTS[0] not in metrics:
        return metrics
    mean, square, error_mean, error_square = (metrics[name] for name in _MOMENTS)
    variance, unexplained = square - mean**2, max(0.0, error_square - error_mean**2)
    # A smaller variance is only the rounding of float32.
    ratio = 1 - unexplained / variance if variance > 1e-6 * square else 0.0
    return {k: v for k, v in metrics.items() if k not in _MOMENTS} | {"explained_variance": ratio}
