"""The files in which a study says what it found."""

import json
from collections.abc import Sequence
from typing import Any

from optuna.trial import FrozenTrial, TrialState

from tfcf.analysis.spreadsheet import csv_bytes
from tfcf.analysis.tune.request import Request
from tfcf.config import Config, dump_config


def write_trials(request: Request, trials: Sequence[FrozenTrial]) -> None:
    rows: list[list[Any]] = [["trial", "state", request.metric, *request.ranges, "failure"]]
    for trial in trials:
        # Optuna gives a pruned trial its last score, which is not of a whole run.
        score = trial.value if trial.state == TrialState.COMPLETE else None
        values = [trial.params.get(key) for key in request.ranges]
        failure = trial.user_attrs.get("failure")
        rows.append([trial.number, trial.state.name.lower(), score, *values, failure])
    (request.out / "trials.csv").write_bytes(csv_bytes(rows))


def write_best_config(request: Request, config: Config) -> None:
    # The last result may be of another trial, and must not pass for this config's.
    (request.out / "result.json").unlink(missing_ok=True)
    (request.out / "best.yaml").write_text(dump_config(config), encoding="utf-8")


def write_result(request: Request, result: dict[str, Any]) -> None:
    (request.out / "result.json").write_text(json.dumps(result, indent=2) + "\n", encoding="utf-8")
