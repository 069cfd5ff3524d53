"""Gives a Gymnasium environment the methods of a PettingZoo parallel one."""

from collections.abc import Mapping
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from tfcf.envs.python.features import FormatError
from tfcf.envs.python.masks import MASK, MASK_METHOD, find_mask
from tfcf.envs.python.outcomes import ALL, flagged, unpack


class GymTeam:
    """A team of one, or of several where the spaces are Tuples or Dicts with an entry for each.

    Attributes:
        note: Says so if spaces that could be a team's were read as one agent's.
    """

    def __init__(self, env: gymnasium.Env, dict_teams: bool = True) -> None:
        self.env, self.unwrapped, self.metadata = env, env.unwrapped, env.metadata
        self._masks = _method(env, MASK_METHOD)
        self._is_dict = isinstance(env.action_space, spaces.Dict)
        # Each agent's key or index in the joint spaces. A team of one has none.
        self._places = _places(env) if dict_teams or not self._is_dict else {}
        self.note = ""
        if self._places and not self._has_several_agents():
            count, kind = len(self._places), type(env.action_space).__name__
            self._places = {}
            if count > 1:
                self.note = (
                    f"the {kind}s of {count} are read as one agent's, who sees all and picks every "
                    f"action: for a team, give the environment the attribute n_agents = {count}"
                )
        self._observation_spaces = self._by_agent(env.observation_space, "observation_space")
        self._action_spaces = self._by_agent(env.action_space, "action_space")
        self.possible_agents = self.agents = list(self._action_spaces)
        # Many environments have an attribute `state` that is no method.
        if state := _method(env, "state"):
            self.state, self.state_space = state, getattr(self.unwrapped, "state_space", None)

    def observation_space(self, agent: Any) -> spaces.Space:
        return self._observation_spaces[agent]

    def action_space(self, agent: Any) -> spaces.Space:
        return self._action_spaces[agent]

    def reset(self, seed: int | None = None) -> tuple[dict[Any, Any], dict[Any, Any]]:
        observation, info = unpack(self.env.reset(seed=seed), "reset", 2)
        return self._by_agent(observation, "the observation"), self._infos(info)

    def step(self, actions: dict[Any, Any]) -> tuple[dict[Any, Any], ...]:
        outcome = self.env.step(self._joint(actions))
        observation, reward, terminated, truncated, info = unpack(outcome, "step", 5)
        if type(terminated) is not bool or type(truncated) is not bool:
            terminated, truncated = self._team_flags(terminated, truncated)
        return (
            self._by_agent(observation, "the observation"),
            self._rewards(reward),
            dict.fromkeys(self.agents, terminated),
            dict.fromkeys(self.agents, truncated),
            self._infos(info),
        )

    def render(self) -> Any:
        return self.env.render()

    def close(self) -> None:
        self.env.close()

    def _joint(self, actions: dict[Any, Any]) -> Any:
        ordered = [actions[agent] for agent in self.agents]
        if not self._places:
            return ordered[0]
        return dict(zip(self.agents, ordered, strict=True)) if self._is_dict else tuple(ordered)

    def _by_agent(self, joint: Any, what: str) -> dict[Any, Any]:
        if not self._places:
            return {"agent_0": joint}
        try:
            if isinstance(joint, tuple | list | np.ndarray):
                return dict(zip(self._places, joint, strict=True))
            return {agent: joint[place] for agent, place in self._places.items()}
        except (LookupError, TypeError, ValueError):
            raise FormatError(
                f"{what} must have an entry for each of {list(self._places.values())}, but is "
                f"{joint!r:.60}"
            ) from None

    def _rewards(self, reward: Any) -> dict[Any, Any]:
        if isinstance(reward, Mapping):
            return self._by_agent(reward, "the reward")
        rewards = np.ravel(reward).tolist() if type(reward) is not float else [reward]
        if len(rewards) == 1:
            rewards *= len(self.agents)
        if len(rewards) != len(self.agents):
            raise FormatError(f"step() gave {len(rewards)} rewards for {len(self.agents)} agent(s)")
        return dict(zip(self.agents, rewards, strict=True))

    def _team_flags(self, terminated: Any, truncated: Any) -> tuple[bool, bool]:
        """Every agent acts until all are done, since the joint action has no gaps."""
        everyone = [*self._places.values()] or [0]
        for flags in (terminated, truncated):
            if isinstance(flags, Mapping) and not self._is_dict and flags.keys() - {ALL}:
                everyone = [key for key in flags if key != ALL]
        ended = flagged(terminated, "terminated", everyone)
        cut = flagged(truncated, "truncated", everyone)
        if strangers := (ended | cut) - {ALL, *everyone}:
            raise FormatError(f"step() gave true end flags for {strangers}, which are no agents")
        # Some set `ALL` however the episode ended, so an agent's own time limit counts first.
        is_true_end = ended.issuperset(everyone) or (ALL in ended and not cut - ended - {ALL})
        is_over = ALL in ended | cut or (ended | cut).issuperset(everyone)
        return is_true_end, is_over and not is_true_end

    def _infos(self, info: Any) -> dict[Any, Any]:
        info = info or {}
        if isinstance(info, tuple | list):
            return self._by_agent(info, "the info")
        infos = dict.fromkeys(self.agents, info)
        if self._is_dict and self._places:
            infos = {agent: {**info, **info.get(agent, {})} for agent in self.agents}
        mask = self._team_mask(info)
        if mask is None:
            return infos
        masks = self._by_agent(mask, "the action mask")
        return {agent: {**infos[agent], MASK: own} for agent, own in masks.items()}

    def _team_mask(self, info: Any) -> Any:
        if isinstance(info, Mapping) and MASK in info:
            return info[MASK]
        return self._masks() if self._masks else None

    def _has_several_agents(self) -> bool:
        if getattr(self.unwrapped, "n_agents", None) == len(self._places):
            return True
        # One agent's spaces can be Tuples or Dicts too. Only the reward tells the two apart.
        self.agents = list(self._places)
        observation, info = unpack(self.env.reset(seed=0), "reset", 2)
        try:
            infos = self._infos(info)
        except FormatError:  # One mask for the whole action.
            infos = {}
        self.env.action_space.seed(0)
        seen, actions = self._by_agent(observation, "the observation"), {}
        for agent, part in self._by_agent(self.env.action_space, "action_space").items():
            mask = find_mask(seen[agent], infos.get(agent))
            masked = mask is not None and isinstance(part, spaces.Discrete)
            actions[agent] = part.sample(np.asarray(mask, np.int8)) if masked else part.sample()
        reward = unpack(self.env.step(self._joint(actions)), "step", 5)[1]
        return isinstance(reward, Mapping) or np.shape(reward) == (len(self._places),)


def _places(env: gymnasium.Env) -> dict[Any, Any]:
    seen, does = env.observation_space, env.action_space
    if isinstance(seen, spaces.Tuple) and isinstance(does, spaces.Tuple) and len(seen) == len(does):
        return {f"agent_{i}": i for i in range(len(does))}
    if isinstance(seen, spaces.Dict) and isinstance(does, spaces.Dict):
        return {key: key for key in does} if set(does) <= set(seen) else {}
    return {}


def _method(env: gymnasium.Env, name: str) -> Any:
    found = env.get_wrapper_attr(name) if env.has_wrapper_attr(name) else None
    return found if callable(found) else None
