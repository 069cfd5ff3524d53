"""Opens a run's folder for reading."""

import os
import random
from collections.abc import Mapping
from typing import Any

import numpy as np

from tfcf.bookkeeping import checkpoints
from tfcf.bookkeeping.run_folder import RunFolder
from tfcf.config import Config, load_config
from tfcf.errors import UsageError
from tfcf.imports import path_of
from tfcf.learners.base import Learner
from tfcf.learners.factory import learner_class, make_learner, require_learner
from tfcf.spec import EnvSpec


class SavedRun:
    """The newest whole checkpoint of a run, with the config that it was made under."""

    def __init__(
        self, run_dir: str | os.PathLike[str], learner: type[Learner] | None = None
    ) -> None:
        self.folder = RunFolder.existing(run_dir)
        self.header, arrays = checkpoints.load_newest(self.folder.checkpoints, "learner/")
        self.weights = checkpoints.under("learner/", arrays)
        self.spec = EnvSpec.from_json(self.header["spec"])
        name = self.header["config"]["learner"]["name"]
        self.kind = require_learner(learner) if learner else _find_learner(name)

    def config(self, overrides: Mapping[str, Any] | None = None) -> Config:
        # Only the fingerprint shapes the networks. Other sources would just narrow where they run.
        sources = self.header["config"].get("replay", {}).get("counterfactual", [])
        kept = {"replay.counterfactual": [s for s in sources if s["name"] == "fingerprint"]}
        overrides = kept | dict(overrides or {})
        return load_config(self.header["config"], overrides, settings=self.kind.Settings)

    def load_into(self, learner: Learner) -> None:
        checkpoints.assign(learner.inventory.named, self.weights, f"The run in {self.folder.path}")

    def learner(self) -> Learner:
        """The trained learner, on one device and without its environment."""
        # Building a learner seeds the global generators, which are the caller's.
        python, numpy = random.getstate(), np.random.get_state()
        try:
            learner = make_learner(self.spec, self.config(), self.kind)
        finally:
            random.setstate(python)
            np.random.set_state(numpy)
        self.load_into(learner)
        return learner


def is_importable(name: str) -> bool:
    """False for the name of something that was defined in a script, a function or a lambda."""
    return not (name.startswith(("__main__:", "functools:partial")) or "<" in name)


def _find_learner(name: str) -> type[Learner]:
    """A class that was passed to `train` may have no importable name, but still be defined."""
    defined = [Learner]
    for kind in defined:
        defined += kind.__subclasses__()
    if matches := [kind for kind in defined if path_of(kind) == name]:
        return matches[-1]
    advice = "Make it importable, or call tfcf.load_policy(run_dir, learner=TheClass)."
    if not is_importable(name):
        raise UsageError(f"This run's learner, {name}, was defined in a script. {advice}")
    try:
        return learner_class(name)
    except UsageError as error:
        raise UsageError(f"This run's learner is missing. {error} {advice}") from error
