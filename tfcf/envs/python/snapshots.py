"""Takes an environment back to an earlier step, through its own `snapshot` and `restore`."""

import random
from typing import Any, NamedTuple

import gymnasium
import numpy as np

from tfcf.envs.python.gym_team import GymTeam
from tfcf.envs.python.opponents import AgainstOpponents


class Snapshot(NamedTuple):
    """The environment's own, with what it cannot know: time limits, and the global generators."""

    own: Any
    elapsed: list[int]
    numpy: Any
    python: Any


def can_snapshot(env: Any) -> bool:
    if isinstance(env, AgainstOpponents):  # A snapshot would leave out the opponents' own state.
        return False
    return all(callable(_method(env, name)) for name in ("snapshot", "restore"))


def take_snapshot(env: Any) -> Snapshot:
    elapsed = [limit._elapsed_steps for limit in _time_limits(env)]
    own = _method(env, "snapshot")()
    return Snapshot(own, elapsed, np.random.get_state(), random.getstate())


def restore_snapshot(env: Any, snapshot: Snapshot) -> None:
    _method(env, "restore")(snapshot.own)
    for limit, elapsed in zip(_time_limits(env), snapshot.elapsed, strict=True):
        limit._elapsed_steps = elapsed
    np.random.set_state(snapshot.numpy)
    random.setstate(snapshot.python)


def _method(env: Any, name: str) -> Any:
    if isinstance(env, GymTeam):
        return env.env.get_wrapper_attr(name) if env.env.has_wrapper_attr(name) else None
    return getattr(env, name, None)


def _time_limits(env: Any) -> list[Any]:
    limits, layer = [], env.env if isinstance(env, GymTeam) else None
    while isinstance(layer, gymnasium.Wrapper):
        if isinstance(layer, gymnasium.wrappers.TimeLimit):
            limits.append(layer)
        layer = layer.env
    return limits
