"""Recurrent cores, stepped as cells so that they compile under XLA and reset mid-sequence."""

from typing import Any

import keras
import tensorflow as tf


class Core(keras.layers.Layer):
    """A cell, unrolled with a backward pass that recomputes the gates.

    Autodiff would keep a dozen arrays of every step's gates. Keeping only the memories costs two
    more matrix products a step, but the work stays in the cache, so it is both smaller and faster.
    """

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

    def cell(self, new: tf.Tensor, past: tf.Tensor, memory: tf.Tensor) -> tf.Tensor:
        """The projected input and output, [rows, gates * units], and memory -> the next memory."""
        raise NotImplementedError

    def unroll(self, inputs: tf.Tensor, first: tf.Tensor, memory: tf.Tensor) -> tf.Tensor:
        """inputs [T, rows, units], bool first [T, rows, 1], memory [rows, H] -> [T, rows, H]."""
        inputs, keep, memory, *weights = (
            tf.cast(tensor, self.compute_dtype)
            for tensor in (inputs, ~first, memory, self.kernel, self.recurrent_kernel, self.bias)
        )
        if inputs.shape[0] == 1:
            return tf.cast(self._advance(inputs[0], memory * keep[0], *weights)[None], tf.float32)

        @tf.custom_gradient
        def scan(inputs: tf.Tensor, start: tf.Tensor, *weights: tf.Tensor) -> Any:
            memories = tf.scan(
                lambda memory, step: self._advance(step[0], memory * step[1], *weights),
                (inputs, keep),
                start,
            )
            return memories, lambda slopes: self._back(
                tf.convert_to_tensor(slopes), inputs, keep, start, memories, *weights
            )

        return tf.cast(scan(inputs, memory, *weights), tf.float32)

    def _project(
        self, inputs: tf.Tensor, memory: tf.Tensor, *weights: tf.Tensor
    ) -> tuple[tf.Tensor, tf.Tensor]:
        kernel, recurrent_kernel, bias = weights
        return inputs @ kernel + bias, memory[:, : self.units] @ recurrent_kernel

    def _advance(self, inputs: tf.Tensor, memory: tf.Tensor, *weights: tf.Tensor) -> tf.Tensor:
        return self.cell(*self._project(inputs, memory, *weights), memory)

    def _back(
        self,
        slopes: tf.Tensor,
        inputs: tf.Tensor,
        keep: tf.Tensor,
        start: tf.Tensor,
        memories: tf.Tensor,
        *weights: tf.Tensor,
    ) -> list[tf.Tensor]:
        """The gradients at `memories` -> those at `inputs`, at `start` and at the weights."""
        steps = inputs.shape[0]
        kernel_back, recurrent_back = tf.transpose(weights[0]), tf.transpose(weights[1])

        def retreat(t: tf.Tensor, later: tf.Tensor, sums: Any, at_inputs: tf.TensorArray) -> Any:
            step, kept, slope = (tf.gather(tensor, t) for tensor in (inputs, keep, slopes))
            memory = kept * tf.where(t > 0, tf.gather(memories, tf.maximum(t - 1, 0)), start)
            arguments = (*self._project(step, memory, *weights), memory)
            with tf.GradientTape() as tape:
                tape.watch(arguments)
                following = self.cell(*arguments)
            at_new, at_past, at_memory = tape.gradient(following, arguments, later + slope)
            at_output = at_past @ recurrent_back
            at_memory += tf.pad(at_output, [[0, 0], [0, (self.states - 1) * self.units]])
            terms = (
                tf.matmul(step, at_new, transpose_a=True),
                tf.matmul(memory[:, : self.units], at_past, transpose_a=True),
                tf.reduce_sum(at_new, 0),
            )
            sums = [total + term for total, term in zip(sums, terms, strict=True)]
            return t - 1, kept * at_memory, sums, at_inputs.write(t, at_new @ kernel_back)

        empty = tf.TensorArray(inputs.dtype, steps, element_shape=inputs.shape[1:])
        _, at_start, at_weights, at_inputs = tf.while_loop(
            lambda t, *_: t >= 0,
            retreat,
            (tf.constant(steps - 1), tf.zeros_like(start), [*map(tf.zeros_like, weights)], empty),
            maximum_iterations=steps,
        )
        return [tf.ensure_shape(at_inputs.stack(), inputs.shape), at_start, *at_weights]


class Gru(Core):
    gates, states = 3, 1

    def cell(self, new: tf.Tensor, past: tf.Tensor, memory: tf.Tensor) -> tf.Tensor:
        reset_new, keep_new, content_new = tf.split(new, 3, -1)
        reset_past, keep_past, content_past = tf.split(past, 3, -1)
        content = tf.tanh(content_new + tf.sigmoid(reset_new + reset_past) * content_past)
        return content + tf.sigmoid(keep_new + keep_past) * (memory - content)


class Lstm(Core):
    """Its memory is the output, then the cell state."""

    gates, states = 4, 2

    def cell(self, new: tf.Tensor, past: tf.Tensor, memory: tf.Tensor) -> tf.Tensor:
        write, keep, content, read = tf.split(new + past, 4, -1)
        carried = tf.sigmoid(keep) * memory[:, self.units :] + tf.sigmoid(write) * tf.tanh(content)
        return tf.concat([tf.sigmoid(read) * tf.tanh(carried), carried], -1)


CORES: dict[str, type[Core]] = {"gru": Gru, "lstm": Lstm}
