"""Attention among the agents of a team."""

import keras
import tensorflow as tf

from tfcf.networks.sharing import on_rows
from tfcf.ops.choices import IMPOSSIBLE


def attention_weights(queries: tf.Tensor, keys: tf.Tensor, visible: tf.Tensor) -> tf.Tensor:
    """queries and keys [..., N, K] -> softmax(q·k / √K) over the `visible` keys, [..., N, N].

    `visible[..., i, j]` says that agent i may attend to agent j. A row with none is all zeros.
    """
    scores = tf.matmul(queries, keys, transpose_b=True) * keys.shape[-1] ** -0.5
    return tf.where(visible, tf.nn.softmax(tf.where(visible, scores, IMPOSSIBLE)), 0.0)


class Attention(keras.layers.Layer):
    """A transformer's attention (Vaswani et al. 2017), and with `feed_forward` its dense layers.

    Each of the two is added to its input, and the sum is layer-normalised.
    """

    def __init__(self, width: int, heads: int, feed_forward: bool = True) -> None:
        super().__init__(autocast=False)
        self.heads = heads
        # A bias of the keys would move all of a row's scores alike, which a softmax ignores.
        self.query, self.key = keras.layers.Dense(width), keras.layers.Dense(width, use_bias=False)
        self.value, self.merge = keras.layers.Dense(width), keras.layers.Dense(width)
        self.norm = keras.layers.LayerNormalization(dtype="float32")
        self.feed_forward = feed_forward
        if feed_forward:
            self.inner, self.outer = keras.layers.Dense(width, "relu"), keras.layers.Dense(width)
            self.last_norm = keras.layers.LayerNormalization(dtype="float32")
        self.built = True

    def call(self, readers: tf.Tensor, sources: tf.Tensor, visible: tf.Tensor) -> tf.Tensor:
        """readers and sources [..., N, width], and bool visible [..., N, N] -> [..., N, width]."""
        queries, keys, values = (
            tf.split(on_rows(layer, inputs), self.heads, -1)
            for layer, inputs in ((self.query, readers), (self.key, sources), (self.value, sources))
        )
        heads = zip(queries, keys, values, strict=True)
        read = tf.concat([attention_weights(q, k, visible) @ v for q, k, v in heads], -1)
        outputs = on_rows(self.norm, readers + on_rows(self.merge, read))
        if not self.feed_forward:
            return outputs
        return on_rows(self.last_norm, outputs + on_rows(self.outer, on_rows(self.inner, outputs)))
