"""Your own PettingZoo environment, trained with three config keys.

Two agents on a line must stand on its two ends at once. From the repository's root:

    python -m examples.pettingzoo_env

or put the keys of `main` in a file, with `env.name: pettingzoo` and
`env.id: examples.pettingzoo_env`, and run `python -m tfcf check --config FILE`.
"""

from typing import Any

import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv

import tfcf

STAY, LEFT, RIGHT = range(3)


class TwoSwitches(ParallelEnv):
    def __init__(self, length: int = 5, max_steps: int = 12) -> None:
        self.metadata = {"name": "two_switches"}
        self.possible_agents = ["red", "blue"]
        self.length, self.max_steps = length, max_steps
        self.rng = np.random.default_rng()
        places = spaces.Dict(me=spaces.Discrete(length), other=spaces.Discrete(length))
        seen = spaces.Dict(observation=places, action_mask=spaces.MultiBinary(3))
        self.observation_spaces = dict.fromkeys(self.possible_agents, seen)
        self.action_spaces = dict.fromkeys(self.possible_agents, spaces.Discrete(3))

    def observation_space(self, agent: str) -> spaces.Space:
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> spaces.Space:
        return self.action_spaces[agent]

    def reset(self, seed: int | None = None, options: Any = None) -> tuple[dict, dict]:
        if seed is not None:
            self.rng = np.random.default_rng(seed)
        self.agents, self.steps = list(self.possible_agents), 0
        self.places = {agent: int(self.rng.integers(1, self.length - 1)) for agent in self.agents}
        return self.observe(), {agent: {} for agent in self.agents}

    def step(self, actions: dict[str, int]) -> tuple[dict, dict, dict, dict, dict]:
        for agent, action in actions.items():
            self.places[agent] += {STAY: 0, LEFT: -1, RIGHT: 1}[action]
        self.steps += 1
        solved = set(self.places.values()) == {0, self.length - 1}
        out_of_time = not solved and self.steps == self.max_steps
        if solved or out_of_time:
            self.agents = []
        return (
            self.observe(),
            dict.fromkeys(actions, float(solved)),
            dict.fromkeys(actions, solved),
            dict.fromkeys(actions, out_of_time),
            {agent: {} for agent in actions},
        )

    def observe(self) -> dict[str, dict]:
        red, blue = self.places.values()
        return {
            agent: {
                "observation": {"me": me, "other": other},
                "action_mask": np.array([True, me > 0, me < self.length - 1], np.int8),
            }
            for agent, me, other in [("red", red, blue), ("blue", blue, red)]
        }


parallel_env = TwoSwitches


def main(total_steps: int = 30_000) -> None:
    keys = {"env.name": "pettingzoo", "learner.name": "coma", "train.total_steps": total_steps}
    result = tfcf.train(tfcf.load_config(None, keys), env=TwoSwitches)

    env, policy = TwoSwitches(), tfcf.load_policy(result.run_dir)
    observations, _ = env.reset(seed=0)
    policy.reset()
    while env.agents:
        observations, rewards, *_ = env.step(policy.act(observations))
        print(env.places, rewards)


if __name__ == "__main__":
    main()
