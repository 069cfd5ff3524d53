"""Hybrid and two-level actions. The environment declares them; the config needs no key for it.

python -m examples.structured_actions
"""

from typing import Any

import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv

import tfcf

ORDERS = 3


class Workshop(ParallelEnv):
    """One step: each worker is shown an order, and is paid up to 1 for carrying it out."""

    actions: spaces.Space

    def __init__(self) -> None:
        self.metadata = {"name": "workshop"}
        self.possible_agents = ["ann", "bob"]
        self.rng = np.random.default_rng()

    def observation_space(self, agent: str) -> spaces.Space:
        return spaces.Discrete(ORDERS)

    def action_space(self, agent: str) -> spaces.Space:
        return self.actions

    def reset(self, seed: int | None = None, options: Any = None) -> tuple[dict, dict]:
        if seed is not None:
            self.rng = np.random.default_rng(seed)
        self.agents = list(self.possible_agents)
        self.orders = {agent: int(self.rng.integers(ORDERS)) for agent in self.agents}
        return self.orders, {agent: self.info() for agent in self.agents}

    def step(self, actions: dict[str, Any]) -> tuple[dict, dict, dict, dict, dict]:
        self.agents = []
        rewards = {agent: self.pay(self.orders[agent], actions[agent]) for agent in actions}
        ended, cut = dict.fromkeys(actions, True), dict.fromkeys(actions, False)
        return self.orders, rewards, ended, cut, {agent: self.info() for agent in actions}

    def info(self) -> dict:
        return {}

    def pay(self, order: int, action: Any) -> float:
        raise NotImplementedError


class Hybrid(Workshop):
    """A tool and a force at once: a Dict, or a Tuple, of a Discrete and a Box."""

    actions = spaces.Dict(tool=spaces.Discrete(ORDERS), force=spaces.Box(0, 10, (1,)))

    def pay(self, order: int, action: Any) -> float:
        force_error = abs(float(action["force"][0]) - (2 + 3 * order)) / 10
        return (action["tool"] == order) * (1 - force_error)


class TwoLevel(Workshop):
    """A tool, then a bit that fits it: a MultiDiscrete of two, with a table as its mask."""

    actions = spaces.MultiDiscrete([2, 3])
    fits = np.array([[1, 1, 0], [0, 1, 1]], np.int8)
    wanted = ((0, 0), (1, 2), (1, 1))

    def info(self) -> dict:
        return {"action_mask": self.fits}

    def pay(self, order: int, action: Any) -> float:
        return float(tuple(action) == self.wanted[order])


def main(overrides: dict | None = None, out: str | None = None) -> dict[str, float]:
    returns = {}
    for task in ("Hybrid", "TwoLevel"):
        keys = {
            "env.name": "pettingzoo",
            "env.id": f"examples.structured_actions:{task}",
            "learner.name": "ippo",
            "network.recurrent": "none",
            "train.total_steps": 10_000,
        }
        result = tfcf.train(tfcf.load_config(keys, overrides), out=out and f"{out}/{task}")
        returns[task] = result.summary["eval"]["return_mean"]
    return returns


if __name__ == "__main__":
    print(main())
