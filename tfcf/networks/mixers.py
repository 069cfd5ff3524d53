"""Layers that make the team's Q from the agents' Q values and the state."""

import math
from collections.abc import Sequence

import keras
import tensorflow as tf

from tfcf.networks.layers import ImageEncoder, Mlp
from tfcf.networks.sharing import on_rows
from tfcf.spec import ImageShape


class MonotonicMixer(keras.layers.Layer):
    """QMIX's two layers, with non-negative weights made from the state (Rashid et al. 2018)."""

    def __init__(self, agents: int, units: int, images: Sequence[ImageShape] = ()) -> None:
        super().__init__(autocast=False)
        self.units = units
        self.encoder = ImageEncoder(images) if images else None
        self.first_weights = Mlp([2 * units], agents * units, scale=0.5)
        self.first_bias = Mlp([], units, scale=0.5)
        self.second_weights = Mlp([2 * units], units, scale=0.5)
        self.second_bias = Mlp([units], 1)
        self.built = True

    def call(self, q: tf.Tensor, state: tf.Tensor) -> tf.Tensor:
        state = on_rows(self.encoder, state) if self.encoder else state
        weights = tf.reshape(tf.abs(on_rows(self.first_weights, state)), [*q.shape, self.units])
        hidden = tf.nn.elu(
            tf.reduce_sum(q[..., None] * weights, -2) + on_rows(self.first_bias, state)
        )
        mixed = tf.reduce_sum(hidden * tf.abs(on_rows(self.second_weights, state)), -1)
        return mixed + on_rows(self.second_bias, state)[..., 0]


class Hypernetwork(keras.layers.Layer):
    """The state, and whatever follows it, [..., F] -> a mixer's weights, [..., *shape].

    They start near 0. `images` are those that lead the state.
    """

    def __init__(
        self, hidden: Sequence[int], shape: Sequence[int], images: Sequence[ImageShape] = ()
    ) -> None:
        super().__init__(autocast=False)
        self.output_sizes = tuple(shape)
        self.encoder = ImageEncoder(images) if images else None
        self.layers = Mlp(hidden, math.prod(shape), scale=0.3)
        # A constant state is all zeros once it is normalised, where a ReLU has no slope.
        self.layers.stack[0].bias_initializer = keras.initializers.Constant(0.05)
        self.built = True

    def call(self, inputs: tf.Tensor) -> tf.Tensor:
        features = on_rows(self.encoder, inputs) if self.encoder else inputs
        return tf.reshape(on_rows(self.layers, features), [*inputs.shape[:-1], *self.output_sizes])
