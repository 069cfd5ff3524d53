"""One trial's runs, a seed after another, and the scores that they have so far."""

import statistics
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from tfcf.analysis import records
from tfcf.analysis.sweep.plan import PlannedRun, plan_seed
from tfcf.config import Config


def folder_name(number: int) -> str:
    return f"trial-{number}"


def final_score(run: PlannedRun, metric: str) -> float | None:
    """None if the task has no wins, or the team has had none on a Python environment."""
    return records.read_summary(run.folder)["eval"].get(metric)


class TrialRuns:
    def __init__(
        self, number: int, config: Config, seeds: Sequence[int], metric: str, out: Path
    ) -> None:
        self.runs = [plan_seed(config, seed, folder_name(number), out) for seed in seeds]
        self._metric = metric

    def next_run(self) -> PlannedRun | None:
        return next((run for run in self.runs if not run.is_done()), None)

    def scores(self) -> dict[int, float]:
        """The score after each evaluation, by the steps that the trial has had over all its seeds.

        It is the mean of the earlier seeds' final scores and the present seed's latest. So two
        trials at one step have played the same seeds for equally long.
        """
        scores: dict[int, float] = {}
        finals: list[float] = []
        for run in self.runs:
            every, total = run.config.eval.every, run.config.train.total_steps
            is_done, latest = run.is_done(), {}
            for line in records.read_metrics(run.folder)[0]:
                if "eval/return_mean" in line and line["env_steps"]:
                    step = int(records.step_due(line["env_steps"], every, total))
                    latest[step] = self._score(line)
            if is_done:
                latest[total] = final_score(run, self._metric) or 0.0
            for step, score in latest.items():
                scores[len(finals) * total + step] = statistics.fmean([*finals, score])
            if not is_done:
                break
            finals.append(latest[total])
        return scores

    def _score(self, line: Mapping[str, Any]) -> float:
        # A Python environment logs no win rate until it has a win.
        return line.get(f"eval/{self._metric}") or 0.0
