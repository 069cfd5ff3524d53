"""Learns an environment's spaces from one reset. It takes no step."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from tfcf.envs.python.codec import TeamCodec, agent_layout, find_mask
from tfcf.envs.python.features import Features, FormatError, Layout, layout_like, layout_of
from tfcf.envs.python.gym_team import GymTeam, unpack
from tfcf.envs.python.mpe import BareMpe
from tfcf.errors import UsageError
from tfcf.spec import EnvSpec


@dataclass(frozen=True)
class Description:
    """What every process needs to encode the environment alike.

    Attributes:
        agents: The environment's own ids, which need not be strings.
        state: The layout of `state()`, or None where the observations are joined instead.
    """

    spec: EnvSpec
    codec: dict[str, Any]
    agents: list[Any]
    state: Layout | None


def describe(env: Any, note: str) -> Description:
    observations, infos = unpack(env.reset(seed=0), "reset", 2)
    if not isinstance(observations, Mapping):
        raise FormatError(f"reset() gave the observations {observations!r:.60}, not a dict")
    infos = infos or {}
    agents = list(getattr(env, "possible_agents", None) or env.agents)
    if not agents or len(set(map(str, agents))) != len(agents):
        raise UsageError(f"The environment needs agents with distinct names, but has {agents}.")
    layouts = [agent_layout(a, env.observation_space(a), env.action_space(a)) for a in agents]
    codec = TeamCodec(layouts)
    if not codec.spec.observation_size or not (codec.spec.choices or codec.spec.num_continuous):
        raise UsageError("The environment's observation spaces or action spaces are all empty.")
    masks = [_first_mask(env, agent, observations, infos) for agent in agents]
    if any(actions.is_table(mask) for actions, mask in zip(codec.actions, masks, strict=True)):
        codec = TeamCodec(layouts, two_level=True)

    state, state_note = _state_layout(env)
    if state is None:
        size = sum(agent.observation_size for agent in codec.spec.agents)
        images = tuple(image for agent in codec.spec.agents for image in agent.images)
    else:
        features = Features(state, "state")
        size, images = features.size, features.images
    is_gym = isinstance(env, GymTeam)
    spec = dataclasses.replace(
        codec.spec,
        state_size=size,
        state_images=images,
        masked=any(mask is not None for mask in masks),
        has_wins=bool(getattr(env, "metadata", {}).get("has_wins"))
        or any(isinstance(info, Mapping) and "battle_won" in info for info in infos.values()),
        episode_limit=getattr(env.env.spec, "max_episode_steps", None) if is_gym else None,
        backend="gymnasium" if is_gym else "pettingzoo",
        note="; ".join(filter(None, [note, state_note if len(agents) > 1 else ""])),
    )
    return Description(spec, codec.to_json(), agents, state)


def _first_mask(env: Any, agent: Any, observations: Mapping, infos: Mapping) -> Any:
    """For an agent that joins later, a sample of its space shows the mask's form."""
    if agent in observations:
        return find_mask(observations[agent], infos.get(agent))
    return find_mask(env.observation_space(agent).sample(), None)


def _state_layout(env: Any) -> tuple[Layout | None, str]:
    if isinstance(env, BareMpe) and env.state_joins_observations():
        return None, ""
    joined = "the critic sees the joined observations"
    try:
        value = env.state() if callable(getattr(env, "state", None)) else None
    except NotImplementedError:
        value = None
    except Exception as error:
        return None, f"state() raised {type(error).__name__} ({error}): {joined}"
    if value is None:
        return None, f"no state(): {joined}"
    if (space := getattr(env, "state_space", None)) is not None:
        try:
            layout = layout_of(space, "state")
            features = Features(layout, "state")
            features.write(value, np.zeros(features.size, np.float32))
            return layout, ""
        except (FormatError, UsageError) as error:
            return layout_like(value, "state"), f"state_space is ignored: {error}"
    return layout_like(value, "state"), ""
