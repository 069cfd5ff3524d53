"""How a learner lays out an update: its optimisers, its phases and their gradient steps."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from tfcf.batch import Batch
from tfcf.learners.loss import Loss, Tensors


class Optimizer(NamedTuple):
    """An optimiser of the kind that `learner.optimizer` names, with its own state and clipping.

    Attributes:
        variables: A Keras layer, a variable, or a list of them, from the learner's attributes.
        lr: Its learning rate, which `learner.lr_decay_steps` lowers like the others.
    """

    variables: Any
    lr: float


class Phase(NamedTuple):
    """A part of an update. It makes the steps of `schedule()` before the next phase begins.

    Attributes:
        name: A phase is compiled once, so one name must always stand for the same functions.
        optimizers: The names of those that it steps. Default: all.
        losses: `losses(batch, targets)`, in place of the learner's.
        after: `after(batch, targets)` gives the targets that change for the later phases.
    """

    name: str
    optimizers: Sequence[str] | None = None
    losses: Callable[[Batch, Tensors], dict[str, Loss]] | None = None
    after: Callable[[Batch, Tensors], Tensors] | None = None


class Schedule(NamedTuple):
    """The gradient steps of each phase.

    Attributes:
        epochs: Passes over the batch.
        minibatches: Steps in a pass.
        chunk_length: Sequences are cut into chunks this long before they are dealt out.
        critic_steps: Steps of the critic for each one of the actor.
    """

    epochs: int = 1
    minibatches: int = 1
    chunk_length: int | None = None
    critic_steps: int = 1
