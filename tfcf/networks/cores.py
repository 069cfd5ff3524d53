"""Recurrent cores, stepped as cells so that they compile under XLA and reset mid-sequence."""

import keras
import tensorflow as tf


class Core(keras.layers.Layer):
    """A cell whose input projection is done for all steps at once, outside the loop."""

    gates: int
    states: int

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

    def cell(self, inputs: tf.Tensor, memory: tf.Tensor, kernel: tf.Tensor) -> tf.Tensor:
        """Projected inputs [rows, gates * units], memory [rows, H] -> the next memory."""
        raise NotImplementedError

    def unroll(self, inputs: tf.Tensor, first: tf.Tensor, memory: tf.Tensor) -> tf.Tensor:
        """inputs [T, rows, units], bool first [T, rows, 1], memory [rows, H] -> [T, rows, H]."""
        inputs, memory, kernel, recurrent_kernel, bias = (
            tf.cast(tensor, self.compute_dtype)
            for tensor in (inputs, memory, self.kernel, self.recurrent_kernel, self.bias)
        )
        steps, rows, _ = inputs.shape
        projected = tf.matmul(tf.reshape(inputs, [steps * rows, self.units]), kernel) + bias
        projected = tf.reshape(projected, [steps, rows, self.gates * self.units])
        keep = tf.cast(~first, self.compute_dtype)

        def advance(memory: tf.Tensor, step: tuple[tf.Tensor, tf.Tensor]) -> tf.Tensor:
            return self.cell(step[0], memory * step[1], recurrent_kernel)

        if steps == 1:
            memories = advance(memory, (projected[0], keep[0]))[None]
        else:
            memories = tf.scan(advance, (projected, keep), memory)
        return tf.cast(memories, tf.float32)


class Gru(Core):
    gates, states = 3, 1

    def cell(self, inputs: tf.Tensor, memory: tf.Tensor, kernel: tf.Tensor) -> tf.Tensor:
        reset_in, keep_in, new_in = tf.split(inputs, 3, -1)
        reset_past, keep_past, new_past = tf.split(tf.matmul(memory, kernel), 3, -1)
        new = tf.tanh(new_in + tf.sigmoid(reset_in + reset_past) * new_past)
        return new + tf.sigmoid(keep_in + keep_past) * (memory - new)


class Lstm(Core):
    gates, states = 4, 2

    def cell(self, inputs: tf.Tensor, memory: tf.Tensor, kernel: tf.Tensor) -> tf.Tensor:
        output, carried = tf.split(memory, 2, -1)
        write, keep, new, read = tf.split(inputs + tf.matmul(output, kernel), 4, -1)
        carried = tf.sigmoid(keep) * carried + tf.sigmoid(write) * tf.tanh(new)
        return tf.concat([tf.sigmoid(read) * tf.tanh(carried), carried], -1)


CORES: dict[str, type[Core]] = {"gru": Gru, "lstm": Lstm}
