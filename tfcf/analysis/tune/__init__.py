"""Searches the ranges in a config's `tune` section, and scores the best settings on fresh seeds."""

import importlib.util
from typing import Any

from tfcf.analysis.tune.request import Request, make_request
from tfcf.errors import UsageError

__all__ = ["make_request", "tune"]


def tune(request: Request) -> dict[str, Any]:
    """Starts or continues the study in `request.out`. Gives what its `result.json` holds."""
    if importlib.util.find_spec("optuna") is None:
        raise UsageError("Tuning needs Optuna, the `tune` extra: pip install optuna")
    from tfcf.analysis.tune.search import search_and_score

    return search_and_score(request)
