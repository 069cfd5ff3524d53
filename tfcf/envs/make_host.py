"""Chooses how a config's Python environments are stepped."""

from collections.abc import Callable
from typing import Any

from tfcf.config.schema import EnvConfig
from tfcf.envs.host import HostEnvs
from tfcf.envs.python.local import LocalEnvs
from tfcf.envs.python.recipe import Recipe
from tfcf.envs.python.workers import WorkerEnvs
from tfcf.envs.starcraft.games import GameEnvs
from tfcf.errors import UsageError


def make_host_envs(
    env: EnvConfig, num_envs: int, factory: Callable[..., Any] | None = None
) -> HostEnvs:
    """Makes `num_envs` environments. `factory` is called with `env.kwargs`, whatever `env.name`."""
    if factory is None and env.is_tensor_task:
        raise UsageError(f"env.name {env.name!r} is a tensor task, which is not stepped in Python.")
    if factory is None and env.name == "smac":
        return GameEnvs(env, num_envs)
    recipe = recipe_of(env, factory)
    if env.workers:
        return WorkerEnvs(recipe, num_envs, env.workers, env.timeout)
    return LocalEnvs(recipe, num_envs)


def recipe_of(env: EnvConfig, factory: Callable[..., Any] | None) -> Recipe:
    return Recipe(env.name, env.id, dict(env.kwargs), env.team_reward, factory)
