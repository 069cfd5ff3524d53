"""Plays an environment at random for a moment, and says what would break or harm training."""

import contextlib
import time
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from tfcf.config.schema import EnvConfig
from tfcf.envs.host import HostEnvs
from tfcf.envs.make_host import make_host_envs, recipe_of
from tfcf.envs.python.codec import MASK, TeamCodec, find_mask
from tfcf.errors import RunError
from tfcf.spec import AgentSpec, EnvSpec

# How long to wait for a first episode to end.
_PATIENCE_STEPS, _PATIENCE_SECONDS = 10_000, 20.0


class Inspection(NamedTuple):
    """Printable lines about an environment, and a sentence for each problem found."""

    lines: list[str]
    problems: list[str]


def inspect_env(
    env: EnvConfig, factory: Callable[..., Any] | None = None, steps: int = 200
) -> Inspection:
    """An environment that cannot be made raises `UsageError`; later failures are problems."""
    is_game = factory is None and env.name == "smac"
    found = Inspection([], [])
    with contextlib.closing(make_host_envs(env, 1 if is_game else 2, factory)) as envs:
        found.lines.extend(_spec_lines(envs.spec))
        try:
            _play(envs, steps, found)
            if not is_game and not _repeats(envs, min(steps, 50)):
                found.problems.append(
                    "The same seed and actions gave different episodes, so runs and evaluations "
                    "will not repeat. Seed every generator in reset(seed=...)."
                )
        except RunError as error:
            found.problems.append(str(error))
            return found
    if not is_game:
        raw, _ = recipe_of(env, factory).make()
        found.problems.extend(_breaches(raw, TeamCodec.from_json(envs.codec), steps))
        if hasattr(raw, "close"):
            raw.close()
    return found


def random_actions(spec: EnvSpec, legal: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Uniform legal actions [..., N, ...] for the masks `legal` [..., N, A]."""
    scores = np.where(legal, rng.random(legal.shape), -1)
    if spec.two_level:
        parts = list(np.divmod(scores.argmax(-1), spec.choices[1]))
    else:
        blocks = np.split(scores, np.cumsum(spec.choices, dtype=int), axis=-1)[:-1]
        parts = [block.argmax(-1) for block in blocks]
    parts += list(rng.uniform(-1, 1, (spec.num_continuous, *legal.shape[:-1])))
    shape = (*legal.shape[:-1], *spec.action_shape)
    return np.stack(parts, axis=-1).reshape(shape).astype(spec.action_dtype)


def _spec_lines(spec: EnvSpec) -> list[str]:
    alike: dict[str, list[str]] = {}
    for agent in spec.agents:
        alike.setdefault(_agent_line(agent), []).append(agent.name)
    return [
        f"backend: {spec.backend}",
        f"agents: {spec.num_agents}",
        *(f"  {', '.join(names)}: {line}" for line, names in alike.items()),
        f"actions: {spec.action_kind}, {'with' if spec.masked else 'no'} masks",
        f"state: {_features(spec.state_size, spec.state_images)}",
        *([f"note: {spec.note}"] if spec.note else []),
    ]


def _features(size: int, images: tuple) -> str:
    shapes = ", ".join("x".join(map(str, image)) for image in images)
    return f"{size} features" + (f" (images: {shapes})" if images else "")


def _agent_line(agent: AgentSpec) -> str:
    does = []
    if agent.choices:
        does.append(f"chooses among {' x '.join(map(str, agent.choices))}")
    if agent.low:
        does.append(f"sets {len(agent.low)} values in [{min(agent.low):g}, {max(agent.high):g}]")
    return ", ".join([f"sees {_features(agent.observation_size, agent.images)}", *does])


def _play(envs: HostEnvs, steps: int, found: Inspection) -> None:
    rng, count = np.random.default_rng(0), envs.num_envs
    step = envs.reset(list(range(count)))
    totals = np.zeros((count, 2))
    episodes: list[np.ndarray] = []
    played = limits = dropped = 0
    paid, stepping = False, 0.0
    while played < steps or (
        not episodes and played < _PATIENCE_STEPS and stepping < _PATIENCE_SECONDS
    ):
        actions = random_actions(envs.spec, step.legal, rng)
        started = time.perf_counter()
        step = envs.step(actions)
        stepping += time.perf_counter() - started
        played += 1
        totals += np.stack([step.valid, step.rewards], axis=1)
        ended = step.terminated | step.truncated
        episodes.extend(totals[ended])
        totals[ended | step.dropped] = 0
        limits += int(step.truncated.sum())
        dropped += int(step.dropped.sum())
        paid |= bool(step.agent_rewards.any())
    if episodes:
        lengths, returns = np.transpose(episodes)
        found.lines.append(
            f"episodes: {len(episodes)}, of {lengths.min():.0f} to {lengths.max():.0f} steps; "
            f"{limits} ended at a time limit"
        )
        found.lines.append(
            f"random return: {returns.mean():.3g} (standard deviation {returns.std():.3g})"
        )
    elif envs.spec.episode_limit:
        found.lines.append(f"episodes: none ended yet; the limit is {envs.spec.episode_limit}")
    else:
        found.problems.append(
            f"No episode ended in {played} steps, and evaluation needs whole episodes. If they "
            "can last for ever, have the environment truncate them."
        )
    if not paid:
        found.lines.append("rewards: all 0 under random play, so there may be little to learn from")
    if dropped:
        found.problems.append(f"The game restarted {dropped} times in {played} steps.")
    found.lines.append(f"speed: {played * count / stepping:,.0f} steps/s")


def _repeats(envs: HostEnvs, steps: int) -> bool:
    def fingerprints() -> list[int]:
        rng, step = np.random.default_rng(0), envs.reset(list(range(envs.num_envs)))
        seen = []
        for _ in range(steps):
            seen.append(hash(b"".join(array.tobytes() for array in step)))
            step = envs.step(random_actions(envs.spec, step.legal, rng))
        return seen

    return fingerprints() == fingerprints()


def _breaches(env: Any, codec: TeamCodec, steps: int) -> list[str]:
    """What the adapters put up with, but the environment's author would want to know."""
    rng = np.random.default_rng(0)
    problems: dict[str, str] = {}
    agents: list[Any] = []
    try:
        for seed in range(steps):
            if not agents:
                observations, infos = env.reset(seed=seed)
                agents = list(env.agents)
            infos = infos or {}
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
