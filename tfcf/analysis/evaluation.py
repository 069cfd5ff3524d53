"""Scores a saved run, on its own environment or on one with the same spaces."""

import contextlib
import os
from collections.abc import Mapping
from typing import Any

from tfcf.analysis.saved_run import SavedRun
from tfcf.training.job import Job


def evaluate(
    run_dir: str | os.PathLike[str],
    episodes: int | None = None,
    overrides: Mapping[str, Any] | None = None,
    gif: str | None = None,
) -> dict[str, Any]:
    """The `eval` object of `summary.json`. It writes nothing in the run's folder."""
    saved = SavedRun(run_dir)
    changes = {"distribute.replicas": 1, **(overrides or {})}
    if episodes is not None:
        changes["eval.episodes"] = episodes
    config = saved.config(changes)
    with contextlib.closing(Job(config, saved.kind)) as job:
        saved.load_into(job.learner)
        if job.spec.note:
            print(job.spec.note)
        return job.collector.evaluate(config.eval.episodes, config.eval.greedy)
