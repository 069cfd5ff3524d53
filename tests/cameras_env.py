"""A stored run names this environment, so it must not change."""

import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv


class Cameras(ParallelEnv):
    """`eye` sees nine planes of 8 by 10, and `ear` three numbers."""

    possible_agents = ("eye", "ear")

    def observation_space(self, agent):
        return (
            spaces.Box(0, 255, (9, 8, 10), np.uint8) if agent == "eye" else spaces.Box(0, 9, (3,))
        )

    def action_space(self, agent):
        return spaces.Discrete(3)

    def reset(self, seed=None, options=None):
        self.agents, self.time = list(self.possible_agents), seed % 3
        return self.observe(), {}

    def step(self, actions):
        self.time += 1
        rewards = {agent: action + self.time / 10 for agent, action in actions.items()}
        return self.observe(), rewards, dict.fromkeys(actions, self.time == 4), {}, {}

    def observe(self):
        picture = (np.arange(720) * (1 + self.time)).astype(np.uint8).reshape(9, 8, 10)
        return {"eye": picture, "ear": np.float32([self.time, 1, 0.3])}
