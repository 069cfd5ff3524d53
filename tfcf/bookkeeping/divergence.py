"""Tells weights that have diverged, and keeps a run's newest checkpoint clear of them."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from tfcf.bookkeeping import checkpoints
from tfcf.learners.base import Learner

# Weights start below 1 and seldom pass 10. A few layers of this size can overflow a float32 loss.
LARGE_WEIGHT = 100.0


def largest_weight(learner: Learner, arrays: Mapping[str, Any] | None = None) -> tuple[float, str]:
    """The size of the largest trained weight, now or in a checkpoint's `arrays`, and its optimiser.

    A NaN counts as infinite.
    """
    names = {id(variable): name for name, variable in learner.inventory.named.items()}
    sizes = []
    for optimizer, variables in learner.inventory.trained.items():
        for variable in variables:
            values = arrays[f"learner/{names[id(variable)]}"] if arrays else variable.numpy()
            size = float(np.abs(values).max(initial=0))
            sizes.append((np.inf if np.isnan(size) else size, optimizer))
    return max(sizes)


def newest_sound(folder: Path, learner: Learner) -> Path | None:
    """The newest whole checkpoint that holds no large weight."""
    for path in checkpoints.listed(folder):
        try:
            arrays = checkpoints.read(path, "learner/").arrays
        except Exception:  # It is damaged, which a resume reports.
            continue
        if largest_weight(learner, arrays)[0] < LARGE_WEIGHT:
            return path
    return None


def set_aside_diverged(folder: Path, learner: Learner) -> str:
    """Renames the checkpoints after the newest sound one, and says what is left."""
    if (sound := newest_sound(folder, learner)) is None:
        return f"No checkpoint in {folder} is from before the weights grew."
    later = [path for path in checkpoints.listed(folder) if path > sound]
    for path in later:
        path.replace(path.with_suffix(".diverged.npz"))
    renamed = " The later ones now end in .diverged.npz, and are not read." if later else ""
    return f"The checkpoint at {int(sound.stem):,} steps is from before the weights grew.{renamed}"
