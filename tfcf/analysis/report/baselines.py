"""Chooses the stored curves that a user's runs are drawn against."""

from collections.abc import Sequence
from pathlib import Path

from tfcf.analysis.report import stored
from tfcf.analysis.report.grouping import task_keys, task_name
from tfcf.analysis.report.runs import Run
from tfcf.errors import UsageError


def baselines_for(runs: Sequence[Run], wanted: Sequence[str], notes: list[str]) -> list[Run]:
    """Each of `wanted` is `all`, a shipped learner, or a file or folder of stored curves."""
    if not wanted:
        return []
    candidates = {
        (run.folder.resolve(), run.config["seed"]): run for name in wanted for run in _read(name)
    }
    found, unmatched = [], []
    for run in {repr(sorted(task_keys(run).items())): run for run in runs}.values():
        same = [other for other in candidates.values() if task_keys(other) == task_keys(run)]
        found += same
        if not same:
            unmatched.append(_why_none(run, list(candidates.values())))
    if not found:
        tasks = ", ".join(sorted({task_name(run) for run in candidates.values()}))
        raise UsageError(f"--baselines: {' '.join(unmatched)} Curves are stored for {tasks}.")
    notes += unmatched
    return found


def _read(name: str) -> list[Run]:
    path = Path(name).expanduser()
    if path.is_file():
        return stored.read_curves(path)
    if path.is_dir() and (runs := stored.read_folder(path)):
        return runs
    shipped = stored.read_folder(stored.SHIPPED)
    if runs := [run for run in shipped if name in ("all", run.config["learner.name"])]:
        return runs
    learners = sorted({run.config["learner.name"] for run in shipped})
    ours = f"Curves are shipped for {', '.join(learners)}" if learners else "No curves are shipped"
    raise UsageError(
        f"--baselines {name}: {ours}, and this is no *{stored.SUFFIX} file or folder of them."
    )


def _why_none(run: Run, candidates: Sequence[Run]) -> str:
    sentence = f"No stored curve is of {task_name(run)}"
    ours = task_keys(run)
    for theirs in (task_keys(other) for other in candidates if task_name(other) == task_name(run)):
        keys = [key for key in ours | theirs if ours.get(key) != theirs.get(key)]
        return f"{sentence} with the same {' and '.join(keys)}."
    return f"{sentence}."
