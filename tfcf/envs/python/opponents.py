"""Mixed games: one side learns, and the other agents become part of the environment."""

import difflib
import fnmatch
import inspect
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol

import numpy as np

from tfcf.envs.python.codec import TeamCodec, agent_layout
from tfcf.envs.python.features import FormatError
from tfcf.envs.python.masks import find_mask
from tfcf.envs.random_play import random_actions
from tfcf.errors import UsageError
from tfcf.imports import import_object


class Opponent(Protocol):
    """Plays the agents outside the team, in one environment."""

    def reset(self, seed: int) -> None:
        """Before each episode."""

    def act(self, observations: dict[Any, Any], infos: Mapping[Any, Any]) -> Mapping[Any, Any]:
        """An action for each of the agents in `observations`."""


# Takes the environment and the agents to play.
MakeOpponent = Callable[[Any, list[Any]], Opponent]


def against_opponents(env: Any, team: Sequence[str], make_opponent: MakeOpponent) -> Any:
    """The environment as the agents that `team` names meet it."""
    if not team:
        return env
    if not (everyone := list(getattr(env, "possible_agents", ()))):
        raise UsageError("env.team needs an environment that lists its possible_agents.")
    picked = _pick(everyone, team)
    return env if picked == everyone else AgainstOpponents(env, picked, make_opponent)


class AgainstOpponents:
    """A parallel environment that shows only the team's agents.

    Attributes:
        opponents: The other agents.
        opponent_rewards: Theirs in the last step, in that order.
    """

    def __init__(self, env: Any, team: list[Any], make_opponent: MakeOpponent) -> None:
        self.env, self.possible_agents = env, team
        self.opponents = sorted(set(env.possible_agents) - set(team), key=str)
        self._opponent = make_opponent(env, self.opponents)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.env, name)

    @property
    def agents(self) -> list[Any]:
        return [agent for agent in self.env.agents if agent not in self.opponents]

    def reset(self, seed: int = 0) -> tuple[Any, Any]:
        self._observations, self._infos = self.env.reset(seed=seed)
        self._opponent.reset(seed)
        return self._observations, self._ours(self._infos)

    def step(self, actions: dict[Any, Any]) -> tuple[Any, ...]:
        seen = {a: self._observations[a] for a in self.env.agents if a in self.opponents}
        if seen:
            actions = actions | dict(self._opponent.act(seen, self._infos))
        self._observations, rewards, *flags, self._infos = self.env.step(actions)
        if not isinstance(rewards, Mapping):
            raise FormatError(f"step() gave the rewards {rewards!r:.60}, not a dict by agent")
        self.opponent_rewards = [np.asarray(rewards.get(a, 0)).item() for a in self.opponents]
        return self._observations, self._ours(rewards), *flags, self._ours(self._infos)

    def _ours(self, by_agent: Mapping[Any, Any]) -> dict[Any, Any]:
        return {key: value for key, value in by_agent.items() if key not in self.opponents}


def _pick(agents: list[Any], team: Sequence[str]) -> list[Any]:
    """The agents that `team` names: by name, by name without its number, or by a pattern."""
    names = {agent: (str(agent), re.sub(r"_?\d+$", "", str(agent))) for agent in agents}
    picked = set()
    for wanted in team:
        found = [a for a in agents if wanted in names[a] or fnmatch.fnmatchcase(str(a), wanted)]
        if not found:
            known = [name for pair in names.values() for name in pair]
            hint = "".join(
                f" Did you mean {n!r}?" for n in difflib.get_close_matches(wanted, known, 1)
            )
            raise UsageError(f"env.team: {wanted!r} is none of the agents {agents}.{hint}")
        picked.update(found)
    return [agent for agent in agents if agent in picked]


class RandomOpponent:
    """Takes a legal action, uniformly."""

    def __init__(self, env: Any, agents: list[Any]) -> None:
        # A codec for each, since the opponents' actions need not be of one kind.
        layouts = {
            a: agent_layout(a, env.observation_space(a), env.action_space(a)) for a in agents
        }
        self._codecs = {agent: TeamCodec([layout]) for agent, layout in layouts.items()}
        self._layouts = layouts

    def reset(self, seed: int) -> None:
        # Another stream than the one that the environment makes from the same seed.
        self._rng = np.random.default_rng([seed, 1])

    def act(self, observations: dict[Any, Any], infos: Mapping[Any, Any]) -> dict[Any, Any]:
        actions = {}
        for agent, observation in observations.items():
            codec, mask = self._codecs[agent], find_mask(observation, infos.get(agent))
            if not codec.spec.two_level and codec.actions[0].is_table(mask):
                codec = self._codecs[agent] = TeamCodec([self._layouts[agent]], two_level=True)
            legal = codec.idle.copy()
            codec.write_mask(0, mask, legal)
            chosen = random_actions(codec.spec, legal[None], self._rng)
            actions[agent] = codec.action(0, chosen.ravel().tolist())
        return actions


class ScriptedOpponent:
    """Calls a user's `function(agent, observation)`, or a new instance of a class each episode."""

    def __init__(self, path: str, env: Any, agents: list[Any]) -> None:
        self._found = import_object(path, "env.opponents")
        try:
            inspect.signature(self._new()).bind("agent", "observation")
        except TypeError as error:
            raise UsageError(
                f"env.opponents: {path} must be a function of (agent, observation), or a class "
                f"without arguments whose instances are ({error})."
            ) from None

    def reset(self, seed: int) -> None:
        self._function = self._new()

    def act(self, observations: dict[Any, Any], infos: Mapping[Any, Any]) -> dict[Any, Any]:
        return {agent: self._function(agent, seen) for agent, seen in observations.items()}

    def _new(self) -> Any:
        return self._found() if inspect.isclass(self._found) else self._found
