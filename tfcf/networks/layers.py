"""Feed-forward parts. Each maps [rows, F] to [rows, outputs]."""

import math
from collections.abc import Callable, Sequence

import keras
import tensorflow as tf

from tfcf.errors import UsageError
from tfcf.imports import import_object
from tfcf.spec import ImageShape

Activation = Callable[[tf.Tensor], tf.Tensor]


def activation(layer_norm: bool) -> Activation:
    """What follows a hidden layer. The normalisation has no weights, so checkpoints fit both."""
    return _normalized_relu if layer_norm else keras.activations.relu


def _normalized_relu(values: tf.Tensor) -> tf.Tensor:
    mean, variance = tf.nn.moments(tf.cast(values, tf.float32), -1, keepdims=True)
    normalized = (tf.cast(values, tf.float32) - mean) * tf.math.rsqrt(variance + 1e-5)
    # Units that are all equal would sit at 0, where a ReLU has no slope.
    return tf.nn.relu(tf.cast(normalized + 1e-4, values.dtype))


class Mlp(keras.layers.Layer):
    """ReLU layers, then a linear one whose weights start at `scale` times the usual size."""

    def __init__(
        self, hidden: Sequence[int], outputs: int, scale: float = 1.0, layer_norm: bool = False
    ) -> None:
        super().__init__()
        start = keras.initializers.VarianceScaling(scale**2, "fan_avg", "uniform")
        self.stack = [keras.layers.Dense(width, activation(layer_norm)) for width in hidden]
        self.stack.append(keras.layers.Dense(outputs, kernel_initializer=start))
        self.built = True

    def call(self, inputs: tf.Tensor) -> tf.Tensor:
        for layer in self.stack:
            inputs = layer(inputs)
        return inputs


class ImageEncoder(keras.layers.Layer):
    """Replaces the flattened images that lead a vector by convolutional features."""

    def __init__(self, images: Sequence[ImageShape]) -> None:
        super().__init__()
        self.shapes = tuple(images)
        # Images of one shape, such as all the agents' in a state, go through the same filters.
        self.kinds = tuple(dict.fromkeys(images))
        self.stacks = [_convolutions(shape) for shape in self.kinds]
        self.built = True

    def call(self, inputs: tf.Tensor) -> tf.Tensor:
        features, start = [], 0
        for shape in self.shapes:
            image = tf.reshape(inputs[:, start : start + math.prod(shape)], [-1, *shape])
            for layer in self.stacks[self.kinds.index(shape)]:
                image = layer(image)
            features.append(tf.reshape(image, [-1, math.prod(image.shape[1:])]))
            start += math.prod(shape)
        return tf.concat([*features, inputs[:, start:]], -1)


def _convolutions(shape: ImageShape) -> list[keras.layers.Layer]:
    """Halves the image until no side is over 6; a smaller one gets one layer at full size."""
    halvings = max(0, math.ceil(math.log2(max(shape[:2]) / 6)))
    return [
        keras.layers.Conv2D(32 if depth else 16, 3, stride, "same", activation="relu")
        for depth, stride in enumerate([2] * halvings or [1])
    ]


def image_features(images: Sequence[ImageShape]) -> int:
    """How many leading features of a vector are its images."""
    return sum(math.prod(shape) for shape in images)


def users_layer(path: str, key: str, outputs: int) -> keras.layers.Layer:
    """The Keras layer that the config names under `key`, made with its output width."""
    layer = import_object(path, key)(outputs)
    if not isinstance(layer, keras.layers.Layer):
        raise UsageError(f"{key}: {path}({outputs}) gave {layer!r}, which is no Keras layer.")
    return layer


def expect_width(outputs: tf.Tensor, width: int, key: str) -> tf.Tensor:
    """`outputs`, if the layer named under `key` gave as many as it was asked for."""
    if outputs.shape[-1] != width:
        raise UsageError(f"{key}: the layer gave {outputs.shape[-1]} outputs; {width} are needed.")
    return outputs
