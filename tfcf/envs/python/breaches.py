"""What the adapters put up with, but an environment's author would want to know."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from tfcf.envs.python.codec import TeamCodec
from tfcf.envs.python.masks import MASK, find_mask
from tfcf.envs.random_play import random_actions


def find_breaches(env: Any, codec: TeamCodec, steps: int) -> list[str]:
    """Plays at random, and gives a sentence for each kind found."""
    rng = np.random.default_rng(0)
    problems: dict[str, str] = {}
    agents: list[Any] = []
    try:
        for seed in range(steps):
            if not agents:
                observations, infos = env.reset(seed=seed)
                agents = list(env.agents)
            for agent in agents:
                if not _within(env.observation_space(agent), observations[agent]):
                    problems["space"] = (
                        f"Agent {agent!r} saw an observation outside its space, "
                        f"{env.observation_space(agent)}. Images are scaled by those bounds."
                    )
                if _is_empty(codec, agent, find_mask(observations[agent], infos.get(agent))):
                    problems["mask"] = (
                        f"Agent {agent!r} had to act with an all-zero action_mask, and was given "
                        "its first action. Leave one action legal, or remove it from `agents`."
                    )
            legal = codec.encode({agent: observations[agent] for agent in agents}, infos)[1]
            actions = codec.decode(random_actions(codec.spec, legal, rng), agents)
            observations, _, terminations, truncations, infos = env.step(actions)
            done = [a for a in env.agents if terminations.get(a) or truncations.get(a)]
            agents = [] if len(done) == len(env.agents) else list(env.agents)
            if agents and done:
                problems["done"] = (
                    f"Agent {done[0]!r} was terminated or truncated but stayed in `agents`, so "
                    "it goes on acting, with a new hidden state. Remove it if it has left."
                )
                agents = [agent for agent in agents if agent in observations]
    except Exception as error:
        problems["raised"] = f"Random play raised {type(error).__name__}: {error}"
    return list(problems.values())


def _within(space: spaces.Space, value: Any) -> bool:
    """Like `contains`, but blind to dtypes and to rounding, which do training no harm."""
    if isinstance(space, spaces.Dict) and isinstance(value, Mapping):
        return all(_within(space[key], value[key]) for key in space.spaces if key != MASK)
    if isinstance(space, spaces.Tuple):
        return all(map(_within, space.spaces, value))
    if isinstance(space, spaces.Box):
        array = np.reshape(value, space.shape).astype(float)
        slack = 1e-5 * (1 + np.abs(array))
        return bool(((array + slack >= space.low) & (array - slack <= space.high)).all())
    if isinstance(space, spaces.MultiBinary):
        return bool(np.isin(value, (0, 1)).all())
    return True  # The encoders refuse anything outside the other spaces.


def _is_empty(codec: TeamCodec, agent: Any, mask: Any) -> bool:
    if mask is None:
        return False
    actions = codec.actions[[spec.name for spec in codec.spec.agents].index(str(agent))]
    if codec.spec.two_level:
        return not any(np.any(row) for row in mask)
    return not all(block.any() for block in actions.split_mask(mask))
