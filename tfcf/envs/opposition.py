"""Notices that agents who are trained as one team are paid against each other."""

import numpy as np

from tfcf.spec import EnvSpec

_OPPOSED_CORRELATION = -0.3
_STANDARD_ERRORS = 4


class Opposition:
    """Correlates the changes in the agents' rewards from one step to the next.

    The rewards themselves drift slowly, so over a few episodes they often correlate by chance.

    Attributes:
        warning: Empty until opposed agents are found.
    """

    def __init__(self, spec: EnvSpec) -> None:
        self._names = [agent.name for agent in spec.agents]
        self._products, self._rows = np.zeros((spec.num_agents,) * 2), 0
        self.warning = ""
        # PettingZoo's mixed games say so in their names, long before a rare catch is paid for.
        adversary = ["adversary" in name for name in self._names]
        if any(adversary) and not all(adversary):
            self._found(adversary.index(True), adversary.index(False))

    def add(self, rewards: np.ndarray) -> None:
        """Takes a rollout's [T, B, N]."""
        if self.warning:
            return
        changes = np.diff(rewards.astype(float), axis=0, prepend=0).reshape(-1, len(self._names))
        self._products += changes.T @ changes
        # The steps of a row are far from independent, so each row counts as one sample.
        self._rows += int(rewards.any((0, 2)).sum())
        sizes = np.sqrt(np.diag(self._products)) + 1e-30
        correlations = self._products / np.outer(sizes, sizes)
        least = max(correlations.min(), -0.9999)
        if least < _OPPOSED_CORRELATION and np.arctanh(least) * self._rows**0.5 < -_STANDARD_ERRORS:
            self._found(*divmod(int(correlations.argmin()), len(self._names)))

    def _found(self, one: int, other: int) -> None:
        self.warning = (
            f"The agents {self._names[one]!r} and {self._names[other]!r} seem to have opposed "
            "rewards, but are trained and scored as one team. Pick the side that learns with "
            "env.team, or set it to '*' if all are meant."
        )
