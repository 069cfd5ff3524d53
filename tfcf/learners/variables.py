"""Finds a learner's variables by its attributes' names."""

from collections.abc import Iterator, Mapping
from typing import Any

import keras
import tensorflow as tf

from tfcf.errors import UsageError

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
        trained: Those of the `actor` and of the `critic` optimiser. A variable is the critic's
            if its attribute has `critic` in its name.
        followers: Pairs of a variable under `target_x` and the one under `x` that it follows.
    """

    def __init__(self, attributes: Mapping[str, Any]) -> None:
        self.named: dict[str, tf.Variable] = {}
        self.trained: dict[str, list[tf.Variable]] = {}
        self.followers: list[tuple[tf.Variable, tf.Variable]] = []
        seen: set[int] = set()
        for name, value in attributes.items():
            own = list(variables_in(value))
            leader = name.removeprefix(TARGET_PREFIX)
            follows = bool(own) and leader != name and leader in attributes
            if follows:
                self._pair(name, own, list(variables_in(attributes[leader])))
            frozen = _frozen_in(value)
            for index, variable in enumerate(own):
                if id(variable) in seen:
                    continue
                seen.add(id(variable))
                self.named[f"{name}/{index}"] = variable
                if variable.trainable and not follows and id(variable) not in frozen:
                    part = "critic" if "critic" in name else "actor"
                    self.trained.setdefault(part, []).append(variable)

    def _pair(self, name: str, own: list[tf.Variable], leaders: list[tf.Variable]) -> None:
        if [v.shape for v in own] != [v.shape for v in leaders]:
            raise UsageError(
                f"The learner's {name} must have the same layers as its "
                f"{name.removeprefix(TARGET_PREFIX)}, which it follows, but their weights differ "
                "in number or shape."
            )
        self.followers += zip(own, leaders, strict=True)
