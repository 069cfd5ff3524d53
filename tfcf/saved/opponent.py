"""A trained team as the opponent in a mixed game."""

import copy
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import tensorflow as tf

from tfcf.config.schema import EnvConfig
from tfcf.envs.python.opponents import MakeOpponent, Opponent
from tfcf.errors import UsageError
from tfcf.saved.policy import Policy, load_policy


def saved_opponent(env: EnvConfig) -> MakeOpponent | None:
    """None unless `env.opponents` is a run's folder."""
    folder = Path(env.opponents).expanduser()
    if env.opponents == "random" or (":" in env.opponents and not folder.is_dir()):
        return None
    if not folder.is_dir():
        raise UsageError(
            f"env.opponents: {env.opponents!r} is not `random`, a module:function or a folder."
        )
    return _Loader(folder.resolve())


class _Loader:
    """Loads the weights once in each process. Every environment gets a hidden state of its own."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._policy: Policy | None = None

    def __call__(self, env: Any, agents: list[Any]) -> Opponent:
        # One step of one environment is too small for a GPU, and workers must not fill its memory.
        with tf.device("CPU"):
            self._policy = self._policy or load_policy(self._folder)
        if missing := [agent for agent in agents if str(agent) not in self._policy.agents]:
            raise UsageError(
                f"env.opponents: the run in {self._folder} trained {self._policy.agents}, so it "
                f"cannot play {missing}."
            )
        return _SavedOpponent(copy.copy(self._policy))


class _SavedOpponent:
    def __init__(self, policy: Policy) -> None:
        self._policy = policy

    def reset(self, seed: int) -> None:
        self._policy.reset()

    def act(self, observations: dict[Any, Any], infos: Mapping[Any, Any]) -> Mapping[Any, Any]:
        with tf.device("CPU"):
            return self._policy.act(observations, infos)
