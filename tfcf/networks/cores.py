"""Recurrent cores, stepped as cells so that they compile under XLA and reset mid-sequence."""

import keras
import tensorflow as tf

from tfcf.networks.unrolling import Tensors, Weights, unroll


class Core(keras.layers.Layer):
    """A recurrent cell with a hand-written backward step. `tfcf.networks.unrolling` says why."""

    gates: int
    states: int

    def __init__(self, units: int) -> None:
        super().__init__()
        self.units = units
        width = self.gates * units
        self.kernel = self.add_weight(shape=(units, width), initializer="glorot_uniform")
        self.recurrent_kernel = self.add_weight(shape=(units, width), initializer="orthogonal")
        # The second gate of both cells keeps the old state. Its bias starts at 1, so that early
        # observations are remembered long enough to be found useful.
        bias = [0.0] * units + [1.0] * units + [0.0] * (width - 2 * units)
        self.bias = self.add_weight(shape=(width,), initializer=lambda *_, **__: tf.constant(bias))
        self.built = True

    def cell(
        self, from_input: tf.Tensor, from_state: tf.Tensor, state: tf.Tensor
    ) -> tuple[tf.Tensor, Tensors]:
        """One step: the next hidden state, and the activations that `cell_gradients` needs.

        `from_input` and `from_state` are the projections for all gates, [rows, gates * units], and
        `state` is the hidden state, [rows, H].
        """
        raise NotImplementedError

    def cell_gradients(self, gradient: tf.Tensor, state: tf.Tensor, saved: Tensors) -> Tensors:
        """The gradient at the next hidden state -> those at the three arguments of `cell`."""
        raise NotImplementedError

    def unroll(self, inputs: tf.Tensor, episode_start: tf.Tensor, state: tf.Tensor) -> tf.Tensor:
        """inputs [T, rows, F], bool episode_start [T, rows, 1], state [rows, H] -> [T, rows, H]."""
        weights = Weights(self.kernel, self.bias, self.recurrent_kernel)
        arguments = tf.nest.map_structure(
            lambda tensor: tf.cast(tensor, self.compute_dtype),
            (inputs, ~episode_start, state, weights),
        )
        return tf.cast(unroll(self, *arguments), tf.float32)


class Gru(Core):
    gates, states = 3, 1

    def cell(
        self, from_input: tf.Tensor, from_state: tf.Tensor, state: tf.Tensor
    ) -> tuple[tf.Tensor, Tensors]:
        edge = 2 * self.units
        gates = tf.sigmoid(from_input[:, :edge] + from_state[:, :edge])
        reset, update = tf.split(gates, 2, -1)
        recurrent = from_state[:, edge:]
        candidate = tf.tanh(from_input[:, edge:] + reset * recurrent)
        return candidate + update * (state - candidate), (gates, recurrent, candidate)

    def cell_gradients(self, gradient: tf.Tensor, state: tf.Tensor, saved: Tensors) -> Tensors:
        gates, recurrent, candidate = saved
        reset, update = tf.split(gates, 2, -1)
        d_candidate = gradient * (1 - update) * (1 - candidate * candidate)
        d_reset = d_candidate * recurrent * reset * (1 - reset)
        d_update = gradient * (state - candidate) * update * (1 - update)
        return (
            tf.concat([d_reset, d_update, d_candidate], -1),
            tf.concat([d_reset, d_update, d_candidate * reset], -1),
            gradient * update,
        )


class Lstm(Core):
    """Its hidden state is the output, then the cell state."""

    gates, states = 4, 2

    def cell(
        self, from_input: tf.Tensor, from_state: tf.Tensor, state: tf.Tensor
    ) -> tuple[tf.Tensor, Tensors]:
        write, forget, candidate, output = tf.split(from_input + from_state, 4, -1)
        write, forget, output = map(tf.sigmoid, (write, forget, output))
        candidate = tf.tanh(candidate)
        cell = forget * state[:, self.units :] + write * candidate
        squashed = tf.tanh(cell)
        return tf.concat([output * squashed, cell], -1), (
            write,
            forget,
            candidate,
            output,
            squashed,
        )

    def cell_gradients(self, gradient: tf.Tensor, state: tf.Tensor, saved: Tensors) -> Tensors:
        write, forget, candidate, output, squashed = saved
        d_output, d_cell = tf.split(gradient, 2, -1)
        d_cell += d_output * output * (1 - squashed * squashed)
        by_gate = [
            d_cell * candidate * write * (1 - write),
            d_cell * state[:, self.units :] * forget * (1 - forget),
            d_cell * write * (1 - candidate * candidate),
            d_output * squashed * output * (1 - output),
        ]
        d_gates = tf.concat(by_gate, -1)
        return d_gates, d_gates, tf.concat([tf.zeros_like(d_output), d_cell * forget], -1)


CORES: dict[str, type[Core]] = {"gru": Gru, "lstm": Lstm}
