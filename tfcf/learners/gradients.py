"""From a learner's named losses to gradients: the tape behind `Learner.gradients`."""

from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

from tfcf import ops
from tfcf.batch import Batch
from tfcf.errors import UsageError
from tfcf.learners.loss import Loss, Tensors
from tfcf.learners.variables import variables_in
from tfcf.ops.reduce import weighted

Gradients = tuple[list[tf.Tensor | None], Tensors]
"""A gradient or None for each variable, and the metrics by name."""


def loss_gradients(
    losses: Callable[[Batch, Tensors], dict[str, Loss]],
    batch: Batch,
    targets: Tensors,
    variables: Sequence[tf.Variable],
    scale: tf.Tensor,
) -> Gradients:
    """Differentiates `scale` times the weighted sum of the masked means of `losses`."""
    # One objective for each layer that terms are confined to, and None for all other terms.
    objectives: dict[Any, tf.Tensor] = {}
    metrics = {}
    with tf.GradientTape(persistent=True) as tape:
        terms = losses(batch, targets)
        for name, loss in terms.items():
            _check_loss(name, loss, batch)
            row_weights = tf.reshape(batch.weight, [-1] + [1] * (len(loss.mask.shape) - 2))
            mask = tf.cast(loss.mask, tf.float32) * row_weights
            metrics[name] = ops.masked_mean(loss.values, mask)
            if tf.is_tensor(loss.weight) or loss.weight != 0:
                term = scale * loss.weight * metrics[name]
                objectives[loss.trains] = objectives.get(loss.trains, 0.0) + term
    sums: dict[int, tf.Tensor] = {}
    for layer, objective in objectives.items():
        allowed = {id(v) for v in variables_in(variables if layer is None else layer)}
        sources = [variable for variable in variables if id(variable) in allowed]
        if not sources:
            continue
        for variable, gradient in zip(sources, tape.gradient(objective, sources), strict=True):
            if gradient is not None:
                sums[id(variable)] = sums.get(id(variable), 0.0) + tf.convert_to_tensor(gradient)
    metrics["priority"] = _priorities(next(iter(terms.values())))
    return [sums.get(id(variable)) for variable in variables], metrics


def _check_loss(name: str, loss: Any, batch: Batch) -> None:
    if not isinstance(loss, Loss):
        raise UsageError(f"losses()[{name!r}] must be a tfcf.Loss(values, mask), not {loss!r}.")
    values, mask = tuple(loss.values.shape), tuple(loss.mask.shape)
    fits = len(values) == len(mask) >= 2 and values[1] == batch.size
    if not fits or any(m not in (1, v) for v, m in zip(values, mask, strict=True)):
        raise UsageError(
            f"losses()[{name!r}] has values {values} and mask {mask}. Both must be [T, B, ...], "
            "of the same rank, element by element: the trainer takes the mean."
        )


def _priorities(loss: Loss) -> tf.Tensor:
    """The root of each row's mean absolute loss, [B]: its typical error, for a squared loss."""
    axes = [0, *range(2, len(loss.values.shape))]
    sums, counts = (tf.reduce_sum(x, axes) for x in weighted(tf.abs(loss.values), loss.mask))
    return tf.sqrt(tf.math.divide_no_nan(sums, counts))
