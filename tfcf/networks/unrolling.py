"""Runs a recurrent cell through time, with a backward pass written by hand.

Autodiff would keep a dozen arrays of every step. Keeping only the gates is smaller and faster.
"""

import functools
from typing import Any, NamedTuple, Protocol

import tensorflow as tf

from tfcf.ops import pieces

Tensors = tuple[tf.Tensor, ...]


class Cell(Protocol):
    units: int
    expects_gradient: bool

    def cell(
        self, new: tf.Tensor, past: tf.Tensor, memory: tf.Tensor
    ) -> tuple[tf.Tensor, Tensors]: ...

    def cell_back(self, slope: tf.Tensor, memory: tf.Tensor, saved: Tensors) -> Tensors: ...


class Weights(NamedTuple):
    """A kernel and a bias for each layer in the loop.

    Attributes:
        new: Projects the cell's input.
        past: Projects the cell's last output, and has no bias.
        embed: A ReLU layer before the cell, if not empty. A gradient at the inputs then costs a
            second backward pass.
        head: A linear layer on the cell's output, if not empty.
    """

    new: Tensors
    past: tf.Tensor
    embed: Tensors = ()
    head: Tensors = ()


def unroll(
    cell: Cell, inputs: tf.Tensor, keep: tf.Tensor, start: tf.Tensor, weights: Weights
) -> tf.Tensor:
    """Gives the memory after each step, [T, rows, H], or with a head its outputs.

    inputs are [T, rows, F], `keep` [T, rows, 1] is 0 where memory is wiped, and start is [rows, H].
    """
    kind = (type(cell), cell.units)

    @tf.custom_gradient
    def scan(inputs: tf.Tensor, start: tf.Tensor, *leaves: tf.Tensor) -> Any:
        own = tf.nest.pack_sequence_as(weights, leaves)

        def forth(saves: bool) -> tuple[tf.Tensor, Tensors]:
            loop = functools.partial(_forth, cell, saves)
            return pieces.piece((kind, "forth", saves), loop, inputs, keep, start, own)

        outputs, saved = forth(cell.expects_gradient)

        def back(slopes: tf.Tensor) -> list[tf.Tensor]:
            by_step = (inputs, keep, tf.convert_to_tensor(slopes), *(saved or forth(True)[1]))

            def gradients(to_inputs: bool) -> tuple[Tensors, list[tf.Tensor]]:
                loop = functools.partial(_back, cell, to_inputs)
                return pieces.piece((kind, "back", to_inputs), loop, by_step, start, own)

            at_inputs, others = gradients(not own.embed)
            # A graph drops the second pass unless someone asks for its result.
            return [*(at_inputs or gradients(True)[0]), *others]

        return outputs, back

    return scan(inputs, start, *tf.nest.flatten(weights))


def advance(
    cell: Cell, inputs: tf.Tensor, memory: tf.Tensor, weights: Weights
) -> tuple[tf.Tensor, tf.Tensor, Tensors]:
    """One step: its outputs, the next memory, and what the cell saved."""
    new = _linear(_embedded(inputs, weights), weights.new)
    memory, saved = cell.cell(new, memory[:, : cell.units] @ weights.past, memory)
    outputs = _linear(memory[:, : cell.units], weights.head) if weights.head else memory
    return outputs, memory, saved


def _forth(
    cell: Cell, saves: bool, inputs: tf.Tensor, keep: tf.Tensor, start: tf.Tensor, weights: Weights
) -> tuple[tf.Tensor, Tensors]:
    """The outputs and, if it `saves`, the memories and all that the cell saved."""

    def step(t: tf.Tensor, memory: tf.Tensor) -> tuple[tf.Tensor, Tensors]:
        memory *= tf.gather(keep, t)
        outputs, memory, saved = advance(cell, tf.gather(inputs, t), memory, weights)
        if not saves:
            return memory, (outputs,)
        return memory, (outputs, memory, *saved) if weights.head else (memory, *saved)

    _, written = _scan(step, start, inputs.shape[0], step(tf.constant(0), start)[1])
    return written[0], written[1:] if weights.head or not saves else written


def _back(
    cell: Cell, to_inputs: bool, by_step: Tensors, start: tf.Tensor, weights: Weights
) -> tuple[Tensors, list[tf.Tensor]]:
    """The gradient at the inputs, if `to_inputs`; and those at `start` and at the weights.

    `by_step` is the inputs, `keep`, the gradients at the outputs and all that `_forth` saved.
    """
    memories, units = by_step[3], cell.units
    new_back, past_back = tf.transpose(weights.new[0]), tf.transpose(weights.past)
    head_back = tf.transpose(weights.head[0]) if weights.head else None

    def widened(at_output: tf.Tensor) -> tf.Tensor:
        return tf.pad(at_output, [[0, 0], [0, start.shape[1] - units]])

    def step(t: tf.Tensor, carried: tuple[tf.Tensor, Any]) -> tuple[Any, Tensors]:
        later, sums = carried
        inputs, keep, slope, following, *saved = (tf.gather(tensor, t) for tensor in by_step)
        memory = keep * tf.where(t > 0, tf.gather(memories, tf.maximum(t - 1, 0)), start)
        later += widened(slope @ head_back) if weights.head else slope
        at_new, at_past, at_memory = cell.cell_back(later, memory, (following, *saved))
        embedded, at_inputs = _embedded(inputs, weights), at_new @ new_back
        layers = {"new": (embedded, at_new), "past": (memory[:, :units], at_past)}
        if weights.embed:
            at_inputs = tf.where(embedded > 0, at_inputs, tf.zeros_like(at_inputs))
            layers["embed"] = inputs, at_inputs
            at_inputs = tf.matmul(at_inputs, weights.embed[0], transpose_b=True)
        if weights.head:
            layers["head"] = following[:, :units], slope
        sums = {name: sums[name] + _at_weights(*pair) for name, pair in layers.items()}
        at_memory += widened(at_past @ past_back)
        return (keep * at_memory, sums), (at_inputs,) if to_inputs else ()

    kernels = {name: tf.nest.flatten(layer) for name, layer in weights._asdict().items()}
    zeros = {
        name: tf.zeros([layer[0].shape[0] + 1, layer[0].shape[1]])
        for name, layer in kernels.items()
        if layer
    }
    likes = (by_step[0][0],) if to_inputs else ()
    (at_start, sums), at_inputs = _scan(
        step, (tf.zeros_like(start), zeros), memories.shape[0], likes, reverse=True
    )
    at_weights = [
        tf.cast(part, start.dtype)
        for name in zeros
        for part in (sums[name][:-1], sums[name][-1])[: len(kernels[name])]
    ]
    return at_inputs, [at_start, *at_weights]


def _scan(
    step: Any, start: Any, steps: int, likes: Tensors, reverse: bool = False
) -> tuple[Any, Tensors]:
    """Loops `step(t, carried) -> carried, tensors`, which have the shapes and types of `likes`.

    Gives the last carried, and the tensors of all steps.
    """

    def body(count: tf.Tensor, carried: Any, arrays: list[tf.TensorArray]) -> Any:
        t = steps - 1 - count if reverse else count
        carried, tensors = step(t, carried)
        pairs = zip(arrays, tensors, strict=True)
        return count + 1, carried, [array.write(t, tf.reshape(x, [-1])) for array, x in pairs]

    # XLA copies narrow rows one number at a time, and flat ones as vectors.
    empty = [tf.TensorArray(x.dtype, steps, element_shape=[x.shape.num_elements()]) for x in likes]
    _, carried, arrays = tf.while_loop(
        lambda count, *_: count < steps, body, (0, start, empty), maximum_iterations=steps
    )
    pairs = zip(arrays, likes, strict=True)
    return carried, tuple(tf.reshape(array.stack(), [steps, *x.shape]) for array, x in pairs)


def _embedded(inputs: tf.Tensor, weights: Weights) -> tf.Tensor:
    return tf.nn.relu(_linear(inputs, weights.embed)) if weights.embed else inputs


def _linear(inputs: tf.Tensor, layer: Tensors) -> tf.Tensor:
    return inputs @ layer[0] + layer[1]


def _at_weights(inputs: tf.Tensor, at_sums: tf.Tensor) -> tf.Tensor:
    """The gradient at a linear layer's kernel, over that at its bias: float32 [F + 1, outputs].

    The row of ones also stops XLA from folding the transpose into the product, which would then
    miss its fast CPU kernel.
    """
    if at_sums.shape[1] < inputs.shape[1]:
        # That kernel wants wide rows, and the narrower factor is the cheaper one to transpose.
        at_kernel = tf.transpose(_at_weights(at_sums, inputs)[:-1])
        return tf.concat([at_kernel, tf.reduce_sum(tf.cast(at_sums, tf.float32), 0, True)], 0)
    ones = tf.ones([1, inputs.shape[0]], inputs.dtype)
    return tf.cast(tf.concat([tf.transpose(inputs), ones], 0) @ at_sums, tf.float32)
