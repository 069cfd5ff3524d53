"""Batches from files."""

import os
import zipfile
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from tfcf.batch import Batch
from tfcf.collection.source import DataSource
from tfcf.config import Config
from tfcf.errors import UsageError
from tfcf.learners.base import Learner


class RecordedBatches(DataSource):
    """The `.npz` files that `RecordTrajectories` wrote to `folder`, in order and round again.

    `folder` is a run's, or its `trajectories`. The stored hidden states belong to the network that
    played, so each sequence starts from zeros.
    """

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        found = Path(folder).expanduser()
        found = found / "trajectories" if (found / "trajectories").is_dir() else found
        self.paths = sorted(path for path in found.glob("*.npz") if path.stem.isdigit())
        if not self.paths:
            raise UsageError(
                f"{folder} holds no recorded batches. Give the folder of a run that had the "
                "callback tfcf.callbacks:RecordTrajectories."
            )
        self.read = 0

    def build(self, learner: Learner) -> None:
        self.learner = learner
        length, wanted = self._load(self.paths[0]).length, learner.config.train.rollout_length
        if learner.off_policy and length != wanted:
            raise UsageError(
                f"train.rollout_length is {wanted}, but {self.paths[0]} holds sequences of "
                f"{length} steps, which the replay buffer keeps whole. Set it to {length}."
            )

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


def stored_data(config: Config, given: DataSource | None) -> DataSource | None:
    """A run's source: the one that was given, the files of `train.data_from`, or none."""
    if config.train.data_from is None:
        return given
    if given is not None:
        raise UsageError("train.data_from and the argument `source` both name the data. Give one.")
    try:
        return RecordedBatches(config.train.data_from)
    except UsageError as error:
        raise UsageError(f"train.data_from: {error}") from error
