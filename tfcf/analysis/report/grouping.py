"""Sorts runs into tasks, and a task's runs into groups that differ only in their seed."""

import json
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from tfcf.analysis import records
from tfcf.analysis.report import statistics
from tfcf.analysis.report.runs import Run

# How many environments play at once changes the learning, but not what a score means.
_NOT_THE_TASK = ("env.num_envs", *records.INCIDENTAL_KEYS)
_NOT_A_SETTING = ("seed", *records.INCIDENTAL_KEYS)


@dataclass(frozen=True)
class Group:
    label: str
    runs: list[Run]

    def scores(self, key: str) -> list[float]:
        return [score for run in self.runs if (score := run.final(key)) is not None]

    def estimate(self, key: str) -> statistics.Estimate | None:
        scores = self.scores(key)
        return statistics.estimate(scores) if scores else None

    def curve(self, x: str, y: str) -> statistics.Curve | None:
        series = [points for run in self.runs if len(points := run.series(x, y))]
        return statistics.aggregate(series) if series else None


@dataclass(frozen=True)
class Task:
    title: str
    groups: list[Group]

    @property
    def runs(self) -> list[Run]:
        return [run for group in self.groups for run in group.runs]

    @property
    def differences(self) -> list[str]:
        return _differing_keys([_settings(group.runs[0]) for group in self.groups])


def group_runs(runs: Sequence[Run], notes: list[str]) -> list[Task]:
    tasks = []
    by_task = _split(runs, _task)
    for members in by_task:
        name = _task_name(members[0])
        namesakes = [_task(other[0]) for other in by_task if _task_name(other[0]) == name]
        title = _label(name, _task(members[0]), _differing_keys(namesakes))
        tasks.append(Task(title, _groups(members, notes)))
    return sorted(tasks, key=lambda task: task.title)


def printable(text: object) -> str:
    """Control characters would break an SVG or a CSV row."""
    return "".join(c if c.isprintable() else "\N{REPLACEMENT CHARACTER}" for c in str(text))


def _groups(runs: list[Run], notes: list[str]) -> list[Group]:
    by_settings = _split(runs, _settings)
    settings = [_settings(members[0]) for members in by_settings]
    groups = []
    for own, members in zip(settings, by_settings, strict=True):
        # Many defaults follow the learner, so a label lists only what differs within one.
        name = own["learner.name"]
        keys = _differing_keys([other for other in settings if other["learner.name"] == name])
        groups.append(Group(_label(str(name), own, keys), _usable(members, notes)))
    return sorted(groups, key=lambda group: _natural_order(group.label))


def _usable(runs: list[Run], notes: list[str]) -> list[Run]:
    any_done = any(run.done for run in runs)
    by_seed: dict[str, Run] = {}
    for run in sorted(runs, key=lambda run: -run.steps):
        seed = str(run.config.get("seed"))
        unfinished = f"{run.folder} is unfinished, at {run.steps:,.0f} steps"
        if any_done and not run.done:
            notes.append(f"{unfinished}, and is left out.")
        elif seed in by_seed:
            notes.append(
                f"{run.folder} repeats the seed of {by_seed[seed].folder}; one is counted."
            )
        else:
            by_seed[seed] = run
            if not run.done:
                notes.append(f"{unfinished}, so it has no final score.")
    return [by_seed[seed] for seed in sorted(by_seed, key=_natural_order)]


def _task(run: Run) -> dict[str, Any]:
    keys = [key for key in run.config if key.startswith("env.") and key not in _NOT_THE_TASK]
    return {key: run.config[key] for key in keys}


def _settings(run: Run) -> dict[str, Any]:
    return {key: value for key, value in run.config.items() if key not in _NOT_A_SETTING}


def _task_name(run: Run) -> str:
    config = run.config
    if config["env.name"] == "smac":
        return f"smac {config.get('env.map')} ({config.get('env.backend')} backend)"
    return str(config.get("env.id") or config["env.name"])


def _split(runs: Iterable[Run], identity: Callable[[Run], dict[str, Any]]) -> list[list[Run]]:
    parts: dict[str, list[Run]] = {}
    for run in runs:
        parts.setdefault(json.dumps(sorted(identity(run).items())), []).append(run)
    return list(parts.values())


def _differing_keys(configs: Sequence[dict[str, Any]]) -> list[str]:
    keys = dict.fromkeys(key for config in configs for key in config)
    return [key for key in keys if len({repr(config.get(key, ...)) for config in configs}) > 1]


def _label(name: str, config: dict[str, Any], keys: list[str]) -> str:
    endings = [key.rpartition(".")[2] for key in keys]
    parts = [
        f"{ending if endings.count(ending) == 1 else key}={records.show_value(config[key])}"
        for key, ending in zip(keys, endings, strict=True)
        if key in config
    ]
    return printable(", ".join([name, *parts]))


def _natural_order(text: str) -> list[Any]:
    """So that hidden=64 comes before hidden=128."""
    parts = re.split(r"(\d+(?:\.\d+)?(?:e-\d+)?)", text)
    return [float(part) if index % 2 else part for index, part in enumerate(parts)]
