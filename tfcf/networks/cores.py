"""Recurrent cores, stepped as cells so that they compile under XLA and reset mid-sequence."""

import keras
import tensorflow as tf

from tfcf.networks.unrolling import Tensors, Weights, advance, unroll
from tfcf.ops import pieces


class Core(keras.layers.Layer):
    """A cell with a backward pass of its own.

    Attributes:
        expects_gradient: If not, nothing is kept, and a gradient costs a second forward pass.
    """

    gates: int
    states: int
    expects_gradient = True

    def __init__(self, units: int) -> None:
        super().__init__()
        self.units = units
        width = self.gates * units
        self.kernel = self.add_weight(shape=(units, width), initializer="glorot_uniform")
        self.recurrent_kernel = self.add_weight(shape=(units, width), initializer="orthogonal")
        # The gate that keeps the old state starts ajar, so early memories last long enough to
        # be found useful. It is the second gate of both cells.
        ajar = [0.0] * units + [1.0] * units + [0.0] * (width - 2 * units)
        self.bias = self.add_weight(shape=(width,), initializer=lambda *_, **__: tf.constant(ajar))
        self.built = True

    def cell(self, new: tf.Tensor, past: tf.Tensor, memory: tf.Tensor) -> tuple[tf.Tensor, Tensors]:
        """The projected input and output, [rows, gates * units], and memory [rows, H] -> the next
        memory, and what `cell_back` needs.
        """
        raise NotImplementedError

    def cell_back(self, slope: tf.Tensor, memory: tf.Tensor, saved: Tensors) -> Tensors:
        """The gradient at the next memory -> those at the three arguments of `cell`.

        `saved` is that next memory, then what `cell` saved.
        """
        raise NotImplementedError

    def unroll(
        self,
        inputs: tf.Tensor,
        first: tf.Tensor,
        memory: tf.Tensor,
        embed: keras.layers.Dense | None = None,
        head: keras.layers.Dense | None = None,
    ) -> tf.Tensor:
        """inputs [T, rows, F], bool first [T, rows, 1], memory [rows, H] -> [T, rows, H].

        A built ReLU layer `embed` before the cell and a linear `head` after it run in the same
        loop. The result is then the head's.
        """
        ends = [(layer.kernel, layer.bias) if layer else () for layer in (embed, head)]
        weights = Weights((self.kernel, self.bias), self.recurrent_kernel, *ends)
        inputs, keep, memory, weights = tf.nest.map_structure(
            lambda tensor: tf.cast(tensor, self.compute_dtype), (inputs, ~first, memory, weights)
        )
        if inputs.shape[0] == 1:
            outputs = advance(self, inputs[0], memory * keep[0], weights)[0]
            return tf.cast(outputs[None], tf.float32)

        def scan(inputs: tf.Tensor, keep: tf.Tensor, memory: tf.Tensor) -> tf.Tensor:
            return unroll(self, inputs, keep, tf.squeeze(memory, 0), weights)

        return tf.cast(pieces.in_halves(scan, inputs, keep, memory[None]), tf.float32)


class Gru(Core):
    gates, states = 3, 1

    def cell(self, new: tf.Tensor, past: tf.Tensor, memory: tf.Tensor) -> tuple[tf.Tensor, Tensors]:
        edge = 2 * self.units
        gates, content_past = tf.sigmoid(new[:, :edge] + past[:, :edge]), past[:, edge:]
        reset, keep = tf.split(gates, 2, -1)
        content = tf.tanh(new[:, edge:] + reset * content_past)
        following = content + keep * (memory - content)
        if memory.dtype == tf.float32:
            # There are enough digits to work the content out again, faster than it can be stored.
            return following, (gates, content_past)
        return following, (gates, content_past, content)

    def cell_back(self, slope: tf.Tensor, memory: tf.Tensor, saved: Tensors) -> Tensors:
        following, gates, content_past, *stored = saved
        reset, keep = tf.split(gates, 2, -1)
        # The division is inexact only where 1 - keep is tiny, and each use multiplies by that.
        content = stored[0] if stored else (following - keep * memory) / tf.maximum(1 - keep, 1e-7)
        at_content = slope * (1 - keep) * (1 - content * content)
        at_reset = at_content * content_past * reset * (1 - reset)
        at_keep = slope * (memory - content) * keep * (1 - keep)
        return (
            tf.concat([at_reset, at_keep, at_content], -1),
            tf.concat([at_reset, at_keep, at_content * reset], -1),
            slope * keep,
        )


class Lstm(Core):
    """Its memory is the output, then the cell state."""

    gates, states = 4, 2

    def cell(self, new: tf.Tensor, past: tf.Tensor, memory: tf.Tensor) -> tuple[tf.Tensor, Tensors]:
        write, keep, content, read = tf.split(new + past, 4, -1)
        write, keep, read = map(tf.sigmoid, (write, keep, read))
        content = tf.tanh(content)
        carried = keep * memory[:, self.units :] + write * content
        shown = tf.tanh(carried)
        return tf.concat([read * shown, carried], -1), (write, keep, content, read, shown)

    def cell_back(self, slope: tf.Tensor, memory: tf.Tensor, saved: Tensors) -> Tensors:
        _, write, keep, content, read, shown = saved
        at_output, at_carried = tf.split(slope, 2, -1)
        at_carried += at_output * read * (1 - shown * shown)
        at_gates = [
            at_carried * content * write * (1 - write),
            at_carried * memory[:, self.units :] * keep * (1 - keep),
            at_carried * write * (1 - content * content),
            at_output * shown * read * (1 - read),
        ]
        at_sum = tf.concat(at_gates, -1)
        return at_sum, at_sum, tf.concat([tf.zeros_like(at_output), at_carried * keep], -1)


CORES: dict[str, type[Core]] = {"gru": Gru, "lstm": Lstm}
