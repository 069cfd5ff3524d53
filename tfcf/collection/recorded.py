"""Batches from files."""

import os
import zipfile
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from tfcf.batch import Batch
from tfcf.collection.source import DataSource
from tfcf.errors import UsageError
from tfcf.learners.base import Learner


class RecordedBatches(DataSource):
    """The `.npz` files that `RecordTrajectories` wrote to `folder`, in order and round again.

    Their hidden states belong to the network that played, so each sequence starts from zeros.
    """

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        self.paths = sorted(p for p in Path(folder).expanduser().glob("*.npz") if p.stem.isdigit())
        if not self.paths:
            raise UsageError(
                f"{folder} holds no recorded batches. Give the trajectories folder of a run that "
                "had the callback RecordTrajectories."
            )
        self.read = 0

    def build(self, learner: Learner) -> None:
        self.learner = learner
        self._load(self.paths[0])

    def next(self) -> Batch:
        self.read += 1
        return self._load(self.paths[(self.read - 1) % len(self.paths)])

    def get_state(self) -> Mapping[str, np.ndarray]:
        return {"read": np.array(self.read)}

    def set_state(self, arrays: Mapping[str, np.ndarray]) -> None:
        self.read = int(arrays["read"])

    def _load(self, path: Path) -> Batch:
        try:
            with np.load(path, allow_pickle=False) as stored:
                batch = Batch.from_named(stored)
        except (OSError, EOFError, KeyError, ValueError, zipfile.BadZipFile) as error:
            raise UsageError(f"{path} is not a whole recorded batch: {error}") from error
        size = self.learner.hidden_state_size
        batch = batch.replace(hidden_state=np.zeros((*batch.hidden_state.shape[:2], size)))
        return batch.conform(self.learner.spec, size, str(path))
