"""Trains one config over seeds and a grid, each run in a process of its own."""

from tfcf.analysis.sweep.plan import plan_runs
from tfcf.analysis.sweep.runner import require_success, run_all

__all__ = ["plan_runs", "require_success", "run_all"]
