"""Finds a learner's variables by its attributes' names."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

import keras
import tensorflow as tf

from tfcf.config.learners import LearnerSettings
from tfcf.errors import UsageError
from tfcf.learners.phases import Optimizer

TARGET_PREFIX = "target_"


def variables_in(value: Any) -> Iterator[tf.Variable]:
    """The variables of a layer, a module, a variable, or a list or dict of them."""
    if isinstance(value, keras.Variable):
        yield value.value
    elif isinstance(value, tf.Variable):
        yield value
    elif isinstance(value, keras.layers.Layer):
        yield from variables_in(value.weights)
    elif isinstance(value, tf.Module):
        yield from variables_in(value.variables)
    elif isinstance(value, Mapping):
        yield from variables_in(list(value.values()))
    elif isinstance(value, list | tuple):
        for item in value:
            yield from variables_in(item)


def _frozen_in(value: Any) -> set[int]:
    """Keras marks a frozen layer's weights on its own variables, not on TensorFlow's."""
    if isinstance(value, keras.layers.Layer):
        return {id(weight.value) for weight in value.non_trainable_weights}
    if isinstance(value, Mapping):
        value = list(value.values())
    if isinstance(value, list | tuple):
        return set().union(*map(_frozen_in, value))
    return set()


class Inventory:
    """A learner's variables, sorted by what the trainer does with them.

    Attributes:
        named: All of them, as `attribute/index`.
        trained: Those of each optimiser. A variable that none of `optimizers` claims goes to
            `critic` if its attribute has `critic` in its name, and else to `actor`.
        rates: Each optimiser's learning rate.
        target_pairs: Each variable under `target_x`, with the one under `x` that it follows.
    """

    def __init__(
        self,
        attributes: Mapping[str, Any],
        settings: LearnerSettings,
        optimizers: Mapping[str, Optimizer],
    ) -> None:
        claimed, seen = _claims(optimizers), set()
        self.named: dict[str, tf.Variable] = {}
        self.trained: dict[str, list[tf.Variable]] = {}
        self.rates = {name: optimizer.lr for name, optimizer in optimizers.items()}
        self.target_pairs: list[tuple[tf.Variable, tf.Variable]] = []
        for name, value in attributes.items():
            own = list(variables_in(value))
            online = name.removeprefix(TARGET_PREFIX)
            is_target = bool(own) and online != name and online in attributes
            if is_target:
                self._pair(name, own, list(variables_in(attributes[online])))
            frozen = _frozen_in(value)
            for index, variable in enumerate(own):
                if id(variable) in seen:
                    continue
                seen.add(id(variable))
                self.named[f"{name}/{index}"] = variable
                if variable.trainable and not is_target and id(variable) not in frozen:
                    owner = claimed.get(id(variable), "critic" if "critic" in name else "actor")
                    self.trained.setdefault(owner, []).append(variable)
        for owner in self.trained.keys() - optimizers.keys():
            self.rates[owner] = settings.critic_lr if owner == "critic" else settings.lr
        strays = {owner for variable, owner in claimed.items() if variable not in seen}
        if wrong := strays | (optimizers.keys() - self.trained.keys()):
            raise UsageError(
                f"make_optimizers: {min(wrong)!r} needs trainable variables, all of them kept in "
                "the learner's attributes and called by its losses."
            )

    def int32_problem(self) -> str | None:
        """TensorFlow keeps int32 variables on the host, out of reach of XLA's GPU programs."""
        names = [name for name, variable in self.named.items() if variable.dtype == tf.int32]
        if not names:
            return None
        return f"XLA on a GPU cannot use the int32 variable {', '.join(names)}. Make it int64."

    def _pair(self, name: str, targets: list[tf.Variable], online: list[tf.Variable]) -> None:
        if [v.shape for v in targets] != [v.shape for v in online]:
            raise UsageError(
                f"The learner's {name} must have the same layers as its "
                f"{name.removeprefix(TARGET_PREFIX)}, which it follows, but their weights differ "
                "in number or shape."
            )
        self.target_pairs += zip(targets, online, strict=True)


def _claims(optimizers: Mapping[str, Optimizer]) -> dict[int, str]:
    """The name of the optimiser that claims each variable, by the variable's id."""
    claimed: dict[int, str] = {}
    for name, optimizer in optimizers.items():
        if not (isinstance(optimizer, Optimizer) and 0 <= optimizer.lr < math.inf):
            raise UsageError(
                f"make_optimizers: {name!r} must be a tfcf.learners.Optimizer(variables, lr) with "
                f"a rate of 0 or more, not {optimizer!r}."
            )
        for variable in variables_in(optimizer.variables):
            if (owner := claimed.setdefault(id(variable), name)) != name:
                raise UsageError(f"make_optimizers: {owner!r} and {name!r} share a variable.")
    return claimed
