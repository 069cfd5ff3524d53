"""Gives a Gymnasium environment the methods of a PettingZoo parallel one."""

from collections.abc import Mapping
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from tfcf.envs.python.codec import MASK
from tfcf.envs.python.features import FormatError


class GymTeam:
    """A team of one, or of several where the spaces are Tuples with an entry for each agent."""

    def __init__(self, env: gymnasium.Env) -> None:
        self.env, self.unwrapped, self.metadata = env, env.unwrapped, env.metadata
        self._masks = _method(env, "action_masks")
        self._several = self._has_several_agents()
        self._observation_spaces = self._by_agent(env.observation_space)
        self._action_spaces = self._by_agent(env.action_space)
        self.possible_agents = self.agents = list(self._action_spaces)
        # Many environments have an attribute `state` that is no method.
        if state := _method(env, "state"):
            self.state, self.state_space = state, getattr(self.unwrapped, "state_space", None)

    def observation_space(self, agent: str) -> spaces.Space:
        return self._observation_spaces[agent]

    def action_space(self, agent: str) -> spaces.Space:
        return self._action_spaces[agent]

    def reset(self, seed: int | None = None) -> tuple[dict[str, Any], dict[str, Any]]:
        observation, info = unpack(self.env.reset(seed=seed), "reset", 2)
        return self._by_agent(observation), self._infos(info)

    def step(self, actions: dict[str, Any]) -> tuple[dict[str, Any], ...]:
        joint = tuple(actions[agent] for agent in self.agents)
        outcome = self.env.step(joint if self._several else joint[0])
        observation, reward, terminated, truncated, info = unpack(outcome, "step", 5)
        rewards = np.ravel(reward).tolist() if type(reward) is not float else [reward]
        if len(rewards) == 1:
            rewards *= len(joint)
        if len(rewards) != len(joint):
            raise FormatError(f"step() gave {len(rewards)} rewards for {len(joint)} agent(s)")
        if self._several:
            # Every agent acts until all are done, since the joint action has no gaps.
            over = bool(np.all(np.logical_or(terminated, truncated)))
            terminated = bool(np.all(terminated))
            truncated = over and not terminated
        return (
            self._by_agent(observation),
            dict(zip(self.agents, rewards, strict=True)),
            dict.fromkeys(self.agents, terminated),
            dict.fromkeys(self.agents, truncated),
            self._infos(info),
        )

    def render(self) -> Any:
        return self.env.render()

    def close(self) -> None:
        self.env.close()

    def _by_agent(self, joint: Any) -> dict[str, Any]:
        return {f"agent_{i}": part for i, part in enumerate(joint if self._several else [joint])}

    def _infos(self, info: Any) -> dict[str, Any]:
        mask = self._mask(info)
        if mask is None:
            return dict.fromkeys(self.agents, info)
        return {agent: {**info, MASK: own} for agent, own in self._by_agent(mask).items()}

    def _mask(self, info: Any) -> Any:
        if isinstance(info, Mapping) and MASK in info:
            return info[MASK]
        return self._masks() if self._masks else None

    def _has_several_agents(self) -> bool:
        seen, does = self.env.observation_space, self.env.action_space
        if not (isinstance(seen, spaces.Tuple) and isinstance(does, spaces.Tuple)):
            return False
        if len(seen) != len(does):
            return False
        if getattr(self.unwrapped, "n_agents", None) == len(does):
            return True
        # One agent's spaces can be Tuples too. Only the reward tells the two apart.
        observation, info = unpack(self.env.reset(seed=0), "reset", 2)
        masks = self._mask(info)
        if masks is None or len(masks) != len(does):
            masks = [part.get(MASK) if isinstance(part, Mapping) else None for part in observation]
        does.seed(0)
        action = tuple(
            part.sample(np.asarray(mask, np.int8))
            if mask is not None and isinstance(part, spaces.Discrete)
            else part.sample()
            for part, mask in zip(does.spaces, masks, strict=True)
        )
        reward = unpack(self.env.step(action), "step", 5)[1]
        return np.shape(reward) == (len(does),)


def unpack(outcome: Any, method: str, count: int) -> Any:
    """Checks that `reset` or `step` returned as many values as today's APIs ask for."""
    if not isinstance(outcome, tuple | list) or len(outcome) != count:
        wanted = "observations, " + "rewards, terminations, truncations, " * (count == 5) + "infos"
        raise FormatError(
            f"{method}() must return ({wanted}), but gave {outcome!r:.80}. The package `shimmy` "
            "converts environments that were written for the old Gym"
        )
    return outcome


def _method(env: gymnasium.Env, name: str) -> Any:
    found = env.get_wrapper_attr(name) if env.has_wrapper_attr(name) else None
    return found if callable(found) else None
