"""Adds up the episodes that run across rollouts."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np


class Report(NamedTuple):
    """What the host learns of a rollout, each [T, B] over all replicas."""

    rewards: np.ndarray
    valid: np.ndarray
    ended: np.ndarray
    won: np.ndarray
    dropped: np.ndarray


class Episode(NamedTuple):
    """A finished episode: its environment's index, undiscounted team return, steps, and outcome."""

    env: int
    team_return: float
    length: int
    won: bool


class Tally:
    """The return and length so far of each environment's episode."""

    def __init__(self, num_envs: int) -> None:
        self.returns = np.zeros(num_envs)
        self.lengths = np.zeros(num_envs, np.int64)

    def add(self, report: Report) -> list[Episode]:
        """The episodes that end in a rollout, in order."""
        episodes: list[Episode] = []
        for rewards, valid, ended, won, dropped in zip(*report, strict=True):
            self.returns += rewards
            self.lengths += valid > 0
            envs = np.flatnonzero(ended)
            columns = (envs, self.returns[envs], self.lengths[envs], won[envs] > 0)
            episodes += map(Episode, *(column.tolist() for column in columns))
            over = ended + dropped > 0
            self.returns[over], self.lengths[over] = 0, 0
        return episodes


def scores(episodes: Sequence[Episode], has_wins: bool) -> dict[str, Any]:
    returns = [episode.team_return for episode in episodes]
    wins = [episode.won for episode in episodes]
    return {
        "episodes": len(episodes),
        "return_mean": float(np.mean(returns)),
        "return_std": float(np.std(returns)),
        "win_rate": float(np.mean(wins)) if has_wins or any(wins) else None,
    }
