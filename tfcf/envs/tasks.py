"""Makes the tensor task that a config names."""

from tfcf.config.schema import EnvConfig
from tfcf.config.validation import validate
from tfcf.envs.battle.maps import load_map
from tfcf.envs.battle.options import BattleOptions
from tfcf.envs.battle.simulator import Battle
from tfcf.envs.matrix import Matrix, MatrixOptions
from tfcf.envs.spread import Spread, SpreadOptions
from tfcf.envs.task import Task
from tfcf.imports import import_object


def make_task(env: EnvConfig) -> Task:
    if env.name == "smac":
        return Battle(load_map(env.map), validate(BattleOptions, env.kwargs, "env.kwargs"))
    if env.name == "spread":
        return Spread(validate(SpreadOptions, env.kwargs, "env.kwargs"))
    if env.name == "matrix":
        return Matrix(validate(MatrixOptions, env.kwargs, "env.kwargs"))
    return import_object(env.name, "env.name")(**env.kwargs)
