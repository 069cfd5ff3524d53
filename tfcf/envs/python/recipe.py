"""Makes the environment that a config names, in whichever process is to step it."""

import copy
import difflib
import inspect
import pkgutil
import sys
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import gymnasium
from pettingzoo import AECEnv
from pettingzoo.utils.conversions import aec_to_parallel

from tfcf.envs.python.gym_team import GymTeam
from tfcf.envs.python.mpe import unwrap_mpe
from tfcf.errors import UsageError
from tfcf.imports import import_object

_PARALLEL_METHODS = ("reset", "step", "observation_space", "action_space")


@dataclass(frozen=True)
class Recipe:
    """The keys of `EnvConfig` that a worker needs, and the factory that overrides them."""

    name: str
    id: str | None
    kwargs: dict[str, Any]
    team_reward: str
    factory: Callable[..., Any] | None = None

    def make(self) -> tuple[Any, str]:
        """An environment with PettingZoo's parallel API, and a note if it had to be converted."""
        source = "the environment factory" if self.factory else f"env.id {self.id!r}"
        try:
            return _as_parallel(self._find_maker()(**_copy_containers(self.kwargs)), source)
        except UsageError:
            raise
        except Exception as error:
            given = f" with env.kwargs {self.kwargs}" if self.kwargs else ""
            place = traceback.extract_tb(error.__traceback__)[-1]
            where = "" if place.filename == __file__ else f" ({place.filename}:{place.lineno})"
            raise UsageError(
                f"Cannot make an environment from {source}{given}: "
                f"{type(error).__name__}: {error}{where}"
            ) from error

    def _find_maker(self) -> Callable[..., Any]:
        if self.factory is not None:
            if not callable(self.factory):
                raise UsageError(
                    f"The environment factory is {self.factory!r:.60}. Several environments are "
                    "played at once, so give a function that makes a new one on each call."
                )
            return self.factory
        if not self.id:
            example = "CartPole-v1" if self.name == "gymnasium" else "mpe2.simple_spread_v4"
            raise UsageError(f"env.name {self.name!r} needs env.id, such as {example}.")
        if self.name == "gymnasium":
            return _gymnasium_maker(self.id)
        try:
            found = import_object(self.id, "env.id")
        except UsageError as error:
            raise UsageError(f"{error}{_other_version(self.id)}") from error
        if inspect.ismodule(found):
            found = getattr(found, "parallel_env", None) or getattr(found, "env", None)
        if not callable(found):
            raise UsageError(
                f"env.id: {self.id!r} is neither a module with `parallel_env` nor a "
                "module:callable that makes an environment."
            )
        return found


def _other_version(module_name: str) -> str:
    """A hint for the commonest mistake: PettingZoo renames a task's module with each version."""
    package, _, name = module_name.rpartition(".")
    siblings = pkgutil.iter_modules(getattr(sys.modules.get(package), "__path__", []))
    names = [sibling.name for sibling in siblings if not sibling.ispkg]
    close = [] if name in names else difflib.get_close_matches(name, names, n=1)
    return f" Did you mean '{package}.{close[0]}'?" if close else ""


def _gymnasium_maker(env_id: str) -> Callable[..., Any]:
    module_name, _, name = env_id.rpartition(":")
    if module_name:
        module = import_object(module_name, "env.id")
        if name not in gymnasium.registry and callable(getattr(module, name, None)):
            return getattr(module, name)
    # Gymnasium's checker takes a team's list of rewards for a mistake; `tfcf check` stands in.
    return lambda **kwargs: gymnasium.make(name, **{"disable_env_checker": True, **kwargs})


def _copy_containers(kwargs: dict[str, Any]) -> dict[str, Any]:
    """An environment may change its arguments, which must not reach the next one."""
    return {
        key: copy.deepcopy(value) if isinstance(value, dict | list) else value
        for key, value in kwargs.items()
    }


def _as_parallel(env: Any, source: str) -> tuple[Any, str]:
    if isinstance(env, gymnasium.Env):
        return GymTeam(env), ""
    if isinstance(env, AECEnv):
        if not getattr(env, "metadata", {}).get("is_parallelizable"):
            raise UsageError(
                f"{source} makes a turn-based (AEC) environment, and a team here acts at once. "
                "If its world changes only after every agent has had its turn, set "
                "metadata['is_parallelizable'] = True and it will be converted."
            )
        return aec_to_parallel(env), "turn-based (AEC) environment, converted: a step is one round"
    if not all(callable(getattr(env, method, None)) for method in _PARALLEL_METHODS):
        raise UsageError(
            f"{source} gave {env!r:.60}, which is neither a PettingZoo nor a Gymnasium environment."
        )
    return unwrap_mpe(env), ""
