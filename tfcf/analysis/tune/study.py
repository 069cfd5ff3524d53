"""Optuna's study, in an SQLite file that holds all that is needed to go on after a kill."""

import json
import sqlite3
from typing import Any

import optuna
from optuna.trial import FrozenTrial, TrialState

from tfcf.analysis import records
from tfcf.analysis.tune.ranges import Choices
from tfcf.analysis.tune.request import Request
from tfcf.errors import UsageError

_NAME = "tfcf"
_TRIALS_BEFORE_PRUNING = 5


class Study:
    def __init__(self, request: Request) -> None:
        self._request, path = request, request.out / "study.db"
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        # The path is kept out of the URL, where a `?` or a `%` in it would mean something else.
        connection = {"creator": lambda: sqlite3.connect(path, check_same_thread=False)}
        try:
            self._storage = optuna.storages.RDBStorage("sqlite://", connection)
        except Exception as error:  # SQLAlchemy and Alembic each have errors of their own.
            cause = str(error).splitlines()[0]
            raise UsageError(f"Cannot open the study in {path}: {cause}") from error
        # Early in a run, a slow and steady setting looks like a bad one.
        warm_up = request.config({}).train.total_steps // 3
        self._study = optuna.create_study(
            storage=self._storage,
            study_name=_NAME,
            direction="maximize",
            pruner=optuna.pruners.MedianPruner(_TRIALS_BEFORE_PRUNING, n_warmup_steps=warm_up),
            load_if_exists=True,
        )
        self._require_same_study()

    def trials(self, *states: TrialState) -> list[FrozenTrial]:
        return self._study.get_trials(deepcopy=False, states=states or None)

    def unfinished(self) -> list[optuna.Trial]:
        """Those that an earlier command left. They keep their values and their reported scores."""
        study = self._storage.get_study_id_from_name(_NAME)
        find = self._storage.get_trial_id_from_study_id_trial_number
        running = self.trials(TrialState.RUNNING)
        return [optuna.Trial(self._study, find(study, trial.number)) for trial in running]

    def new_trial(self) -> optuna.Trial:
        return self._study.ask()

    def values_for(self, trial: optuna.Trial) -> dict[str, Any]:
        """Draws the trial's values, unless it has them already."""
        # A seed for each trial, so that a resumed study does not repeat its first draws. With
        # `constant_liar`, trials that run side by side are kept apart.
        self._study.sampler = optuna.samplers.TPESampler(seed=trial.number, constant_liar=True)
        for key, allowed in self._request.ranges.items():
            if isinstance(allowed, Choices):
                trial.suggest_categorical(key, allowed.names)
            elif isinstance(allowed.low, int) and isinstance(allowed.high, int):
                trial.suggest_int(key, allowed.low, allowed.high, log=allowed.log)
            else:
                trial.suggest_float(key, allowed.low, allowed.high, log=allowed.log)
        return self.values_of(trial)

    def values_of(self, trial: optuna.Trial | FrozenTrial) -> dict[str, Any]:
        values = {}
        for key, allowed in self._request.ranges.items():
            drawn = trial.params[key]
            values[key] = allowed.named(drawn) if isinstance(allowed, Choices) else drawn
        return values

    def report(self, trial: optuna.Trial, scores: dict[int, float]) -> bool:
        """Records scores by step. Gives whether any was new."""
        known = self.trials()[trial.number].intermediate_values
        new = {step: score for step, score in scores.items() if step not in known}
        for step, score in new.items():
            trial.report(score, step)
        return bool(new)

    def end(self, trial: optuna.Trial, state: TrialState, score: float | None = None) -> None:
        self._study.tell(trial, score, state)

    def _require_same_study(self) -> None:
        request = self._request
        settings = records.flatten(request.config({}).model_dump(mode="json"))
        unimportant = {"seed", *records.INCIDENTAL_KEYS, *request.ranges} - {"eval.every"}
        now = {key: value for key, value in settings.items() if key not in unimportant}
        for key, allowed in request.ranges.items():
            now[f"tune.{key}"] = allowed.names if isinstance(allowed, Choices) else dict(allowed)
        now = json.loads(
            json.dumps(now | {"--seeds": list(request.seeds), "--metric": request.metric})
        )
        if not self.trials():
            self._study.set_user_attr("settings", now)
        before = self._study.user_attrs["settings"]
        # A key that only one side has is newer than the study, unless it is a range.
        keys = [k for k in now | before if k.startswith("tune.") or (k in now and k in before)]
        for key in keys:
            if before.get(key) != now.get(key):
                was, wanted = (json.dumps(side.get(key)) for side in (before, now))
                raise UsageError(
                    f"{request.out} holds a study with {key} = {was}, but this one has {wanted}. "
                    "Their scores would not compare, so give another --out."
                )
