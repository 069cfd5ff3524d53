"""Makes the tensor task that a config names."""

import inspect
from typing import Any

from tfcf.config.schema import EnvConfig
from tfcf.config.validation import did_you_mean, validate
from tfcf.envs.battle.maps import load_map
from tfcf.envs.battle.options import battle_options
from tfcf.envs.battle.simulator import Battle
from tfcf.envs.grids.foraging import Foraging, ForagingOptions
from tfcf.envs.grids.ids import foraging_id, warehouse_id
from tfcf.envs.grids.warehouse import Warehouse
from tfcf.envs.matrix import Matrix, MatrixOptions
from tfcf.envs.spread import Spread, spread_options
from tfcf.envs.task import Task
from tfcf.envs.task_check import check_task
from tfcf.errors import UsageError
from tfcf.imports import import_object

BUILT_IN = ("smac", "lbf", "rware", "spread", "matrix")


def make_task(env: EnvConfig) -> Task:
    """A built-in task, or a user's `module:Class` once it has passed `check_task`."""
    if not env.is_tensor_task:
        what = f"The {env.backend} backend" if env.name == "smac" else f"A {env.name} environment"
        raise UsageError(f"{what} is stepped in Python: it is not a tensor task.")
    if env.name == "smac":
        battle_map = load_map(env.map)
        return Battle(battle_map, battle_options(env.kwargs, bool(battle_map.pool)), env.start)
    if env.name == "lbf":
        return Foraging(foraging_id(env.id), validate(ForagingOptions, env.kwargs, "env.kwargs"))
    if env.name == "rware":
        if env.kwargs:
            raise UsageError(
                f"env.kwargs: {', '.join(env.kwargs)}: the built-in rware takes no arguments. For "
                "the package's, set env.name to gymnasium and put rware: before env.id."
            )
        return Warehouse(warehouse_id(env.id))
    if env.name == "spread":
        return Spread(spread_options(env.kwargs))
    if env.name == "matrix":
        return Matrix(validate(MatrixOptions, env.kwargs, "env.kwargs"))
    if ":" not in env.name:
        raise UsageError(
            f"env.name: there is no task {env.name!r}.{did_you_mean(env.name, BUILT_IN)} The "
            f"built-in ones are {', '.join(BUILT_IN)}; name your own as module:Class."
        )
    task = _construct(env.name, env.kwargs)
    check_task(task, env.name)
    return task


def _construct(name: str, kwargs: dict[str, Any]) -> Task:
    found = import_object(name, "env.name")
    if not (isinstance(found, type) and issubclass(found, Task)):
        raise UsageError(
            f"env.name: {name} is not a subclass of tfcf.envs.Task. For an environment written in "
            f"Python, set env.name to pettingzoo and env.id to {name}."
        )
    if inspect.isabstract(found):
        missing = ", ".join(sorted(found.__abstractmethods__))
        raise UsageError(f"env.name: {name} lacks the methods that a task needs: {missing}.")
    signature = inspect.signature(found)
    try:
        signature.bind_partial(**kwargs)
        signature.bind(**kwargs)
    except TypeError as error:
        unknown = [key for key in kwargs if key not in signature.parameters]
        hint = did_you_mean(unknown[0], signature.parameters) if unknown else ""
        takes = ", ".join(signature.parameters) or "no arguments"
        raise UsageError(f"env.kwargs: {name}: {error}.{hint} It takes {takes}.") from None
    return found(**kwargs)
