"""Keeps the weights of a run's best evaluation, for the absolute metric (Gorsane et al. 2022)."""

import contextlib
import math
from collections.abc import Iterator, Mapping

import numpy as np

from tfcf.bookkeeping import checkpoints
from tfcf.learners.base import Learner

_PREFIX = "best/"


class BestPolicy:
    """Of evaluations with equal returns the later one counts, since it has had more training.

    Attributes:
        env_steps: The team steps at that evaluation; None before the first.
    """

    def __init__(self, learner: Learner) -> None:
        self._variables = learner.inventory.named
        self._weights: dict[str, np.ndarray] = {}
        self._return = -math.inf
        self.env_steps: int | None = None

    def consider(self, mean_return: float, env_steps: int) -> None:
        """Keeps the learner's present weights, if no earlier ones scored more."""
        if mean_return >= self._return:
            self._weights, self._return, self.env_steps = self._present(), mean_return, env_steps

    @contextlib.contextmanager
    def in_use(self) -> Iterator[None]:
        """The learner has the best weights within the block, and its own again after it."""
        own = self._present()
        checkpoints.assign(self._variables, self._weights, "The best policy")
        try:
            yield
        finally:
            checkpoints.assign(self._variables, own, "The newest policy")

    def get_state(self) -> dict[str, np.ndarray]:
        """Arrays for a checkpoint; none if nothing has been kept."""
        if self.env_steps is None:
            return {}
        arrays = {f"learner/{name}": array for name, array in self._weights.items()}
        arrays |= {"return": np.array(self._return), "env_steps": np.array(self.env_steps)}
        return {_PREFIX + name: array for name, array in arrays.items()}

    def set_state(self, arrays: Mapping[str, np.ndarray]) -> None:
        if own := checkpoints.under(_PREFIX, arrays):
            self._weights = checkpoints.under("learner/", own)
            self._return, self.env_steps = float(own["return"]), int(own["env_steps"])

    def _present(self) -> dict[str, np.ndarray]:
        return {name: variable.numpy() for name, variable in self._variables.items()}
