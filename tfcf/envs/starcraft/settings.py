"""What the game side is told: the interpreter, the map and the backend's arguments."""

import shutil
import sys
from pathlib import Path
from typing import Any

from tfcf.config.schema import EnvConfig
from tfcf.envs.battle.maps import map_names
from tfcf.errors import UsageError

_RESERVED = {
    "map_name": "set env.map instead",
    "seed": "every game's seed follows from the run's `seed`",
    "continuing_episode": "it is always on, to tell time limits from true ends",
}
# The teams of SMACv2's benchmark. The last unit is the rare one.
_TEAMS = {
    "10gen_protoss": ["stalker", "zealot", "colossus"],
    "10gen_terran": ["marine", "marauder", "medivac"],
    "10gen_zerg": ["zergling", "hydralisk", "baneling"],
}


def interpreter(env: EnvConfig) -> str:
    if env.python is None:
        return sys.executable
    found = shutil.which(str(Path(env.python).expanduser()))
    if found is None:
        raise UsageError(
            f"env.python: {env.python!r} is not a program. Give the interpreter of the virtual "
            "environment that has the backend, such as ~/smac-venv/bin/python."
        )
    return found


def game_settings(env: EnvConfig) -> dict[str, Any]:
    if Path(env.map).suffix.lower() in (".yaml", ".yml"):
        raise UsageError(f"env.map: only the builtin backend plays map files, not {env.backend}.")
    for key in _RESERVED.keys() & env.kwargs.keys():
        raise UsageError(f"env.kwargs.{key} cannot be set: {_RESERVED[key]}.")
    name = {name.lower(): name for name in map_names()}.get(env.map.lower(), env.map)
    kwargs = dict(env.kwargs)
    scoring = "smaclite" if env.backend == "smaclite" else "smac"
    if kwargs.pop("scoring", scoring) != scoring:
        raise UsageError(
            f"env.kwargs.scoring: only the builtin backend has a choice, and {env.backend} always "
            f"scores as {scoring}. Set it to that, or leave it out."
        )
    if "difficulty" in kwargs:  # SMAC wants text, and YAML reads 7 as a number.
        kwargs["difficulty"] = str(kwargs["difficulty"])
    if env.backend == "smacv2":
        kwargs = _with_benchmark_defaults(name, kwargs)
    elif env.backend == "smaclite":  # `LiteLayout` deals with the rest.
        kwargs = {key: value for key, value in kwargs.items() if key == "use_cpp_rvo2"}
    path = list(map(str, sys.path)) if env.python is None else []
    return {"backend": env.backend, "map": name, "kwargs": kwargs, "path": path}


def _with_benchmark_defaults(name: str, kwargs: dict[str, Any]) -> dict[str, Any]:
    own = kwargs.get("capability_config", {})
    if not isinstance(own, dict):
        raise UsageError(f"env.kwargs.capability_config must be a mapping, not {own!r}.")
    if name not in _TEAMS:
        return kwargs | {"capability_config": own}
    team_gen: dict[str, Any] = {
        "dist_type": "weighted_teams",
        "unit_types": _TEAMS[name],
        "weights": [0.45, 0.45, 0.1],
        "observe": True,
    }
    if name != "10gen_protoss":
        team_gen["exception_unit_types"] = _TEAMS[name][-1:]
    positions = {"dist_type": "surrounded_and_reflect", "p": 0.5, "map_x": 32, "map_y": 32}
    benchmark = {"n_units": 5, "n_enemies": 5, "team_gen": team_gen, "start_positions": positions}
    defaults = {"obs_own_pos": True, "use_unit_ranges": True}
    return defaults | kwargs | {"capability_config": benchmark | own}
