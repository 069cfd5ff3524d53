"""Turns run folders into a report's files."""

import importlib.util
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from absl import logging

from tfcf.analysis.report.grouping import Task, group_runs, printable
from tfcf.analysis.report.measures import AXES, CURVES
from tfcf.analysis.report.runs import load_runs
from tfcf.errors import UsageError

if TYPE_CHECKING:
    from tfcf.analysis.report.figures import Curves


def report(folders: Sequence[str | os.PathLike[str]], to: str | os.PathLike[str]) -> list[Path]:
    """Reports on every run under `folders`. Returns the files written, the page first."""
    path = Path(to).expanduser()
    if path.suffix.lower() not in (".html", ".htm") or path.is_dir():
        raise UsageError(f"--to {to}: expected the name of an HTML file, such as report.html.")
    if importlib.util.find_spec("matplotlib") is None:
        raise UsageError("Reports need matplotlib, the `report` extra: pip install matplotlib")
    notes: list[str] = []
    tasks = group_runs(load_runs(folders, notes), notes)
    curves = [_curves(task, notes) for task in tasks]
    for note in notes:
        logging.warning("%s", printable(note))

    from tfcf.analysis.report.figures import draw
    from tfcf.analysis.report.page import page
    from tfcf.analysis.report.tables import tables

    pictures = [draw(task, own_curves) for task, own_curves in zip(tasks, curves, strict=True)]
    beside = tables(tasks, curves)
    for slug, own_pictures in zip(_slugs(tasks), pictures, strict=True):
        for picture in own_pictures:
            beside[f"{slug}-{picture.name}.png"] = picture.png
            beside[f"{slug}-{picture.name}.svg"] = picture.svg
    files = {path: page(tasks, pictures, notes).encode()}
    files |= {path.with_name(f"{path.stem}-{name}"): content for name, content in beside.items()}
    path.parent.mkdir(parents=True, exist_ok=True)
    for file, content in files.items():
        file.write_bytes(content)
    return list(files)


def _curves(task: Task, notes: list[str]) -> "Curves":
    curves: Curves = {(x, y): {} for y in CURVES for x in AXES}
    for (x, y), by_group in curves.items():
        for index, group in enumerate(task.groups):
            curve = group.curve(x, y)
            if curve and curve.x:
                by_group[index] = curve
            elif curve and any(len(run.series(x, y)) > 1 for run in group.runs):
                notes.append(f"{group.label} has no curve of {y} by {x}: its runs do not overlap.")
    return curves


def _slugs(tasks: Sequence[Task]) -> list[str]:
    slugs = [re.sub(r"[^a-z0-9_]+", "-", task.title.lower())[:60].strip("-") for task in tasks]
    if len(set(slugs)) == len(slugs):
        return slugs
    return [f"{number}-{slug}" for number, slug in enumerate(slugs, start=1)]
