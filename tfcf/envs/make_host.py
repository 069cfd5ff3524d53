"""Chooses how a config's Python environments are stepped."""

import functools
from collections.abc import Callable
from typing import Any

from tfcf.config.schema import EnvConfig
from tfcf.envs.host import HostEnvs
from tfcf.envs.python.local import LocalEnvs
from tfcf.envs.python.opponents import MakeOpponent, RandomOpponent, ScriptedOpponent
from tfcf.envs.python.recipe import Reading, Recipe
from tfcf.envs.python.workers import WorkerEnvs
from tfcf.envs.starcraft.games import GameEnvs
from tfcf.envs.watchdog import START_SECONDS
from tfcf.errors import UsageError


def make_host_envs(
    env: EnvConfig,
    num_envs: int,
    factory: Callable[..., Any] | None = None,
    reading: Reading | None = None,
    opponent: MakeOpponent | None = None,
    start_seconds: float = START_SECONDS,
) -> HostEnvs:
    """Makes `num_envs` environments. `factory` is called with `env.kwargs`, whatever `env.name`.

    `opponent` stands for `env.opponents` where that is a saved run, which cannot be loaded here.
    """
    if factory is None and env.is_tensor_task:
        raise UsageError(f"env.name {env.name!r} is a tensor task, which is not stepped in Python.")
    if factory is None and env.name == "smac":
        return GameEnvs(env, num_envs)
    if opponent is None:
        scripted = functools.partial(ScriptedOpponent, env.opponents)
        opponent = RandomOpponent if env.opponents == "random" else scripted
    recipe = Recipe(
        env.name,
        env.id,
        dict(env.kwargs),
        env.team_reward,
        factory,
        reading or Reading(channels=env.channels),
        tuple([env.team] if isinstance(env.team, str) else env.team),
        opponent,
    )
    if env.workers:
        return WorkerEnvs(recipe, num_envs, env.workers, env.timeout, start_seconds)
    return LocalEnvs(recipe, num_envs, env.timeout, start_seconds)
