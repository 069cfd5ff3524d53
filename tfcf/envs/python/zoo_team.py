"""Brings a PettingZoo parallel environment's end flags and action masks to one form."""

import inspect
from collections.abc import Mapping
from typing import Any

from tfcf.envs.python.features import FormatError
from tfcf.envs.python.masks import MASK, MASK_METHOD, masks_by_agent
from tfcf.envs.python.outcomes import ALL, by_agent, flagged, unpack


class ZooTeam:
    """Its flags are dicts by agent, and a mask outside the observation is in the agent's info."""

    def __init__(self, env: Any) -> None:
        self.env = env
        # PettingZoo's wrappers, and its conversion of turn-based environments, hide the method.
        owners = (env, getattr(env, "unwrapped", env))
        methods = [getattr(owner, MASK_METHOD, None) for owner in owners]
        self._masks = next(filter(callable, methods), None)
        self._masks_take_an_agent = self._masks is not None and _needs_argument(self._masks)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.env, name)

    def reset(self, seed: int | None = None) -> tuple[Any, Mapping[Any, Any]]:
        observations, infos = unpack(self.env.reset(seed=seed), "reset", 2)
        if not isinstance(observations, Mapping):
            raise FormatError(f"reset() gave the observations {observations!r:.60}, not a dict")
        if not hasattr(self.env, "agents"):
            raise FormatError("reset() must set `agents`, the list of the agents that act")
        self._everyone = list(getattr(self.env, "possible_agents", None) or self.env.agents)
        return observations, self._with_masks(infos)

    def step(self, actions: dict[Any, Any]) -> tuple[Any, ...]:
        orders = self._everyone, list(self.env.agents)
        observations, rewards, *flags, infos = unpack(self.env.step(actions), "step", 5)
        ended, cut = (
            flagged(flags[0], "terminations", *orders),
            flagged(flags[1], "truncations", *orders),
        )
        if (ended or cut) and (strangers := (ended | cut) - {ALL, "common", *self._everyone}):
            raise FormatError(f"step() gave true end flags for {strangers}, which are no agents")
        if ALL in ended:
            # Some set it however the episode ended, so an agent's own time limit counts first.
            ended |= set(self._everyone) - cut
        if ALL in cut:
            cut |= set(self._everyone)
        terminations, truncations = dict.fromkeys(ended, True), dict.fromkeys(cut, True)
        return observations, rewards, terminations, truncations, self._with_masks(infos)

    def _with_masks(self, infos: Any) -> Mapping[Any, Any]:
        agents = list(self.env.agents)
        infos = by_agent(infos or {}, "infos", self._everyone, agents)
        if MASK in infos:
            masks = infos[MASK]
        elif self._masks is None or not agents:
            return infos
        elif self._masks_take_an_agent:
            masks = {agent: self._masks(agent) for agent in agents}
        else:
            masks = self._masks()
        if masks is None:
            return infos
        masks = masks_by_agent(masks, self._everyone, agents)
        if agents and masks.keys().isdisjoint(self._everyone):
            raise FormatError(f"the team's action masks have the keys {list(masks)}, not agents")
        return {**infos, **{a: {MASK: mask, **(infos.get(a) or {})} for a, mask in masks.items()}}


def _needs_argument(method: Any) -> bool:
    try:
        inspect.signature(method).bind()
    except TypeError:
        return True
    return False
