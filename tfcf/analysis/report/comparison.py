"""Compares methods over all tasks, by the protocol of Gorsane et al. 2022.

A method is the groups that have one label, a group on each task.
"""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tfcf.analysis.report import statistics
from tfcf.analysis.report.grouping import Group, Task, differing_settings
from tfcf.analysis.report.runs import Run
from tfcf.analysis.report.statistics import Curve, Estimate

AGGREGATES = {
    "IQM": statistics.iqm,
    "Mean": statistics.mean,
    "Median": statistics.median,
    "Optimality gap": statistics.optimality_gap,
}
_TITLES = {"return_mean": "Normalised return", "win_rate": "Win rate"}
_THRESHOLDS = np.linspace(0, 1, 101)
# Beyond this many methods, all pairs are too many to read.
_MOST_METHODS_IN_PAIRS = 6


@dataclass(frozen=True)
class Comparison:
    """Everything is keyed by the methods' labels.

    Attributes:
        score: The summaries' key that was compared, such as `absolute.return_mean`.
        ranges: For each task, the scores that became 0 and 1.
        differences: The keys in which a method's settings differ between the tasks.
    """

    title: str
    score: str
    ranges: dict[str, tuple[float, float]]
    differences: dict[str, list[str]]
    aggregates: dict[str, dict[str, Estimate]]
    profiles: dict[str, Curve]
    improvements: dict[tuple[str, str], Estimate]


def compare(tasks: Sequence[Task], notes: list[str]) -> list[Comparison]:
    """One of the returns, and one of the win rates if every task has them."""
    methods = _methods_on_every_task(tasks, notes)
    if not methods or len(methods) == len(tasks) == 1:
        return []
    runs = [run for groups in methods.values() for group in groups for run in group.scored_runs]
    section = score_section(runs)
    names = [n for n in _TITLES if all(run.final(f"{section}.{n}") is not None for run in runs)]
    return [_compare(tasks, methods, section, name, notes) for name in names]


def score_section(runs: Sequence[Run]) -> str:
    """The part of the summaries to compare. The two kinds of score are never mixed."""
    has_absolute = all(run.final("absolute.return_mean") is not None for run in runs)
    return "absolute" if has_absolute else "eval"


def _methods_on_every_task(tasks: Sequence[Task], notes: list[str]) -> dict[str, list[Group]]:
    by_task = [{group.label: group for group in task.groups if group.scored_runs} for task in tasks]
    labels = dict.fromkeys(label for groups in by_task for label in groups)
    if lacking := [label for label in labels if not all(label in groups for groups in by_task)]:
        notes.append(
            f"The comparison over tasks leaves out {'; '.join(lacking)}: a method needs a final "
            "score on every task. If it has another name on some, give it one --label."
        )
    return {
        label: [groups[label] for groups in by_task] for label in labels if label not in lacking
    }


def _compare(
    tasks: Sequence[Task],
    methods: dict[str, list[Group]],
    section: str,
    name: str,
    notes: list[str],
) -> Comparison:
    key, ranges = f"{section}.{name}", {}
    scores: dict[str, list[np.ndarray]] = {label: [] for label in methods}
    for task, groups in zip(tasks, zip(*methods.values(), strict=True), strict=True):
        low, high = (0.0, 1.0) if name == "win_rate" else _range_of_returns(groups, key)
        ranges[task.title] = low, high
        if low == high:
            notes.append(f"All returns on {task.title} are equal, so they are normalised to 0.")
        for group in groups:
            scores[group.label].append((np.array(group.scores(key)) - low) / (high - low or 1))

    def every_aggregate(*samples: np.ndarray) -> np.ndarray:
        return np.stack([statistic(*samples) for statistic in AGGREGATES.values()])

    aggregates = {}
    for label, own in scores.items():
        found = statistics.bootstrap(every_aggregate, own, statistics.AGGREGATE_RESAMPLES)
        aggregates[label] = dict(zip(AGGREGATES, found, strict=True))
    ranked = sorted(methods, key=lambda label: -aggregates[label]["IQM"].value)
    pairs = list(itertools.combinations(ranked, 2))
    if len(ranked) > _MOST_METHODS_IN_PAIRS:
        pairs = pairs[: len(ranked) - 1]
    return Comparison(
        _TITLES[name],
        key,
        ranges,
        {label: keys for label, own in methods.items() if (keys := differing_settings(own))},
        aggregates,
        {label: statistics.performance_profile(own, _THRESHOLDS) for label, own in scores.items()},
        {(x, y): statistics.probability_of_improvement(scores[x], scores[y]) for x, y in pairs},
    )


def _range_of_returns(groups: Sequence[Group], key: str) -> tuple[float, float]:
    """Over every evaluation of every run, as marl-eval takes it."""
    returns = [score for group in groups for score in group.scores(key)]
    for run in (run for group in groups for run in group.scored_runs):
        returns += [line["eval/return_mean"] for line in run.evaluations]
    return min(returns), max(returns)
