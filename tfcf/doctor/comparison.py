"""Whether two records of a short run differ by more than rounding."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

Record = Mapping[str, np.ndarray]

MOST_WEIGHT_ERROR = 0.01
# Rounding can tip an action, and a crowded battle blows it up within 20 steps. So only the start of
# play is compared, and a few environments may differ.
LEAST_SAME_STEPS = 0.9
_FIRST_STEPS = 8


class Comparison(NamedTuple):
    """How a run differs from the reference.

    Attributes:
        weight_error: The largest error in a variable's change, relative to that change's size.
        variable: The one that has it.
        same_steps: The share of the environments' first steps that both played alike.
    """

    weight_error: float
    variable: str
    same_steps: float

    @property
    def faults(self) -> list[str]:
        faults = []
        if not self.weight_error <= MOST_WEIGHT_ERROR:  # A NaN fails too.
            faults += [f"The change in {self.variable} is off by {self.weight_error:.1%}."]
        if self.same_steps < LEAST_SAME_STEPS:
            faults += [f"Only {self.same_steps:.0%} of the steps were played alike."]
        return faults


def compare(record: Record, reference: Record) -> Comparison:
    """Compares changes and not weights, since a few updates leave even wrong weights close."""
    names = [key.removeprefix("change/") for key in reference if key.startswith("change/")]
    errors = [_weight_error(name, record, reference) for name in names]
    worst = int(np.argmax(errors))
    return Comparison(errors[worst], names[worst], _same_steps(record, reference))


def has_learnt(record: Record) -> bool:
    """Two runs that changed no weight would agree, and prove nothing."""
    return any(array.any() for key, array in record.items() if key.startswith("change/"))


def _weight_error(name: str, record: Record, reference: Record) -> float:
    found, expected = record[f"change/{name}"], reference[f"change/{name}"]
    # A change too small for float32 to add to its weights exactly is mostly rounding.
    least = 1e-4 * np.linalg.norm(reference[f"start/{name}"]) + 1e-6
    return float(np.linalg.norm(found - expected) / max(np.linalg.norm(expected), least))


def _same_steps(record: Record, reference: Record) -> float:
    same = np.ones(reference["rollout_0/rewards"][:_FIRST_STEPS].shape, bool)
    for field in ("observations", "actions", "rewards"):
        found, expected = (own[f"rollout_0/{field}"][: len(same)] for own in (record, reference))
        same &= np.isclose(found, expected, rtol=0.01, atol=0.01).reshape(*same.shape, -1).all(-1)
    return float(same.mean())
