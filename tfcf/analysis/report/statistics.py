"""The interquartile mean with bootstrap intervals, after Agarwal et al. 2021."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

RESAMPLES = 2000
_MAX_POINTS = 200


@dataclass(frozen=True)
class Estimate:
    """`low` and `high` bound a 95% interval. One run gives none."""

    iqm: float
    low: float | None
    high: float | None


@dataclass(frozen=True)
class Curve:
    x: list[float]
    estimates: list[Estimate]
    runs: int


def iqm(values: np.ndarray) -> np.ndarray:
    """The mean over the last axis, without its lowest and highest quarters (rounded down)."""
    count = values.shape[-1]
    return np.sort(values, axis=-1)[..., count // 4 : count - count // 4].mean(axis=-1)


def estimate(scores: Sequence[float] | np.ndarray) -> Estimate:
    """A percentile bootstrap over runs. Equal scores in any order give an equal interval."""
    values = np.sort(np.asarray(scores, dtype=float))
    if len(values) == 1:
        return Estimate(float(values[0]), None, None)
    picks = np.random.default_rng(0).integers(len(values), size=(RESAMPLES, len(values)))
    low, high = np.percentile(iqm(values[picks]), [2.5, 97.5])
    return Estimate(float(iqm(values)), float(low), float(high))


def aggregate(series: Sequence[np.ndarray]) -> Curve:
    """Joins runs, each `[points, (x, y)]`, over only the span that all of them cover."""
    start, end = max(run[0, 0] for run in series), min(run[-1, 0] for run in series)
    x = np.unique(np.concatenate([run[:, 0] for run in series]))
    x = x[(start <= x) & (x <= end)]
    if len(x) > _MAX_POINTS:
        x = np.linspace(start, end, _MAX_POINTS)
    y = np.stack([np.interp(x, run[:, 0], run[:, 1]) for run in series], axis=-1)
    return Curve(x.tolist(), [estimate(scores) for scores in y], len(series))
