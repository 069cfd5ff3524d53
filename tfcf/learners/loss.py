"""What a learner returns from `losses`."""

from typing import Any, NamedTuple

import tensorflow as tf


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
