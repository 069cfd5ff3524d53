"""Adds up the episodes that run across rollouts."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np


class Report(NamedTuple):
    """What the host learns of a rollout, each [T, B] over all replicas.

    Attributes:
        agent_rewards: [T, B, agents] of a Python environment: the team's, then its opponents'.
    """

    rewards: np.ndarray
    valid: np.ndarray
    ended: np.ndarray
    won: np.ndarray
    dropped: np.ndarray
    agent_rewards: np.ndarray | None = None


class Episode(NamedTuple):
    """A finished episode: its environment's index, undiscounted team return, steps, and outcome."""

    env: int
    team_return: float
    length: int
    won: bool


class EpisodeCounter:
    """The return and length so far of each environment's episode."""

    def __init__(self, num_envs: int) -> None:
        self.returns = np.zeros(num_envs)
        self.lengths = np.zeros(num_envs, np.int64)

    def add(self, report: Report) -> list[Episode]:
        """The episodes that end in a rollout, in order."""
        over = (report.ended + report.dropped > 0).T
        # Each environment's steps in a row, between what came before and a blank for what is left.
        opens = np.flatnonzero(np.pad(over, [(0, 0), (2, 0)]) | (np.arange(over.shape[1] + 2) == 0))
        envs = opens // (over.shape[1] + 2)
        returns, lengths = (
            np.add.reduceat(np.column_stack([before, steps.T, 0 * before]).ravel(), opens)
            for before, steps in ((self.returns, report.rewards), (self.lengths, report.valid > 0))
        )
        unfinished = np.append(envs[1:] != envs[:-1], True)
        self.returns, self.lengths = returns[unfinished], lengths[unfinished]
        envs, steps = np.nonzero(over)
        order = np.lexsort((envs, steps))
        order = order[report.ended[steps, envs][order] > 0]
        columns = (envs, returns[~unfinished], lengths[~unfinished], report.won[steps, envs] > 0)
        return list(map(Episode, *(column[order].tolist() for column in columns)))


class AgentReturns:
    """Each agent's own return so far, in each environment."""

    def __init__(self, names: Sequence[str], num_envs: int) -> None:
        self._keys = [f"return/{name}" for name in names]
        self._returns = np.zeros((num_envs, len(names)))

    def add(self, report: Report) -> list[dict[str, float]]:
        """The metrics of the episodes that `EpisodeCounter.add` gives, in the same order."""
        finished = []
        for t, rewards in enumerate(() if report.agent_rewards is None else report.agent_rewards):
            self._returns += rewards
            finished += self._returns[report.ended[t] > 0].tolist()
            self._returns[report.ended[t] + report.dropped[t] > 0] = 0
        return [dict(zip(self._keys, returns, strict=True)) for returns in finished]


def scores(episodes: Sequence[Episode], has_wins: bool) -> dict[str, Any]:
    returns = [episode.team_return for episode in episodes]
    wins = [episode.won for episode in episodes]
    return {
        "episodes": len(episodes),
        "return_mean": float(np.mean(returns)),
        "return_std": float(np.std(returns)),
        "win_rate": float(np.mean(wins)) if has_wins or any(wins) else None,
    }
