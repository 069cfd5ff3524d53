"""Recurrent cores, stepped as cells so that they compile under XLA and reset mid-sequence."""

import functools
from typing import Any

import keras
import tensorflow as tf

from tfcf.ops import pieces

Saved = tuple[tf.Tensor, ...]


class Core(keras.layers.Layer):
    """A cell, unrolled with a backward pass written by hand.

    Autodiff would keep a dozen arrays of every step. Keeping only the gates is smaller and faster.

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

    def cell(self, new: tf.Tensor, past: tf.Tensor, memory: tf.Tensor) -> tuple[tf.Tensor, Saved]:
        """The projected input and output, [rows, gates * units], and memory [rows, H] -> the next
        memory, and what `cell_back` needs.
        """
        raise NotImplementedError

    def cell_back(self, slope: tf.Tensor, memory: tf.Tensor, saved: Saved) -> Saved:
        """The gradient at the next memory -> those at the three arguments of `cell`."""
        raise NotImplementedError

    def unroll(self, inputs: tf.Tensor, first: tf.Tensor, memory: tf.Tensor) -> tf.Tensor:
        """inputs [T, rows, units], bool first [T, rows, 1], memory [rows, H] -> [T, rows, H]."""
        inputs, keep, memory, *weights = (
            tf.cast(tensor, self.compute_dtype)
            for tensor in (inputs, ~first, memory, self.kernel, self.recurrent_kernel, self.bias)
        )
        if inputs.shape[0] == 1:
            following, _ = self._advance(inputs[0], memory * keep[0], *weights)
            return tf.cast(following[None], tf.float32)

        def scan(inputs: tf.Tensor, keep: tf.Tensor, memory: tf.Tensor) -> tf.Tensor:
            return self._scan(inputs, keep, tf.squeeze(memory, 0), *weights)

        return tf.cast(pieces.in_halves(scan, inputs, keep, memory[None]), tf.float32)

    def _scan(
        self, inputs: tf.Tensor, keep: tf.Tensor, memory: tf.Tensor, *weights: tf.Tensor
    ) -> tf.Tensor:
        kind = (type(self), self.units)

        @tf.custom_gradient
        def scan(inputs: tf.Tensor, start: tf.Tensor, *weights: tf.Tensor) -> Any:
            def forth(saves: bool) -> tuple[tf.Tensor, Saved]:
                loop = functools.partial(self._forth, saves)
                return pieces.piece((kind, "forth", saves), loop, inputs, keep, start, *weights)

            memories, saved = forth(self.expects_gradient)

            def back(slopes: tf.Tensor) -> list[tf.Tensor]:
                by_step = (inputs, keep, tf.convert_to_tensor(slopes), *(saved or forth(True)[1]))
                return pieces.piece((kind, "back"), self._back, by_step, start, memories, *weights)

            return memories, back

        return scan(inputs, memory, *weights)

    def _forth(
        self, saves: bool, inputs: tf.Tensor, keep: tf.Tensor, start: tf.Tensor, *weights: tf.Tensor
    ) -> tuple[tf.Tensor, Saved]:
        def advance(last: Any, step: Any) -> tuple[tf.Tensor, Saved]:
            memory, saved = self._advance(step[0], last[0] * step[1], *weights)
            return memory, saved if saves else ()

        blank = tf.zeros([start.shape[0], self.gates * self.units], start.dtype)
        saved = self.cell(blank, blank, start)[1] if saves else ()
        return tf.scan(advance, (inputs, keep), (start, tuple(map(tf.zeros_like, saved))))

    def _advance(
        self, inputs: tf.Tensor, memory: tf.Tensor, *weights: tf.Tensor
    ) -> tuple[tf.Tensor, Saved]:
        kernel, recurrent_kernel, bias = weights
        return self.cell(inputs @ kernel + bias, memory[:, : self.units] @ recurrent_kernel, memory)

    def _back(
        self, by_step: Saved, start: tf.Tensor, memories: tf.Tensor, *weights: tf.Tensor
    ) -> list[tf.Tensor]:
        """The gradients at the inputs, at `start` and at the weights.

        `by_step` is the inputs, whether memory is kept, the gradients at `memories`, and all that
        `cell` saved, each [T, rows, *].
        """
        inputs = by_step[0]
        steps = inputs.shape[0]
        kernel_back, recurrent_back = tf.transpose(weights[0]), tf.transpose(weights[1])

        def retreat(t: tf.Tensor, later: tf.Tensor, sums: Any, at_inputs: tf.TensorArray) -> Any:
            step, kept, slope, *saved = (tf.gather(tensor, t) for tensor in by_step)
            memory = kept * tf.where(t > 0, tf.gather(memories, tf.maximum(t - 1, 0)), start)
            at_new, at_past, at_memory = self.cell_back(later + slope, memory, tuple(saved))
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

    def cell(self, new: tf.Tensor, past: tf.Tensor, memory: tf.Tensor) -> tuple[tf.Tensor, Saved]:
        edge = 2 * self.units
        gates, content_past = tf.sigmoid(new[:, :edge] + past[:, :edge]), past[:, edge:]
        reset, keep = tf.split(gates, 2, -1)
        content = tf.tanh(new[:, edge:] + reset * content_past)
        return content + keep * (memory - content), (gates, content_past, content)

    def cell_back(self, slope: tf.Tensor, memory: tf.Tensor, saved: Saved) -> Saved:
        gates, content_past, content = saved
        reset, keep = tf.split(gates, 2, -1)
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

    def cell(self, new: tf.Tensor, past: tf.Tensor, memory: tf.Tensor) -> tuple[tf.Tensor, Saved]:
        write, keep, content, read = tf.split(new + past, 4, -1)
        write, keep, read = map(tf.sigmoid, (write, keep, read))
        content = tf.tanh(content)
        carried = keep * memory[:, self.units :] + write * content
        shown = tf.tanh(carried)
        return tf.concat([read * shown, carried], -1), (write, keep, content, read, shown)

    def cell_back(self, slope: tf.Tensor, memory: tf.Tensor, saved: Saved) -> Saved:
        write, keep, content, read, shown = saved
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
