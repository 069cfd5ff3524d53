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
import pettingzoo

from tfcf.envs.python.apis import as_parallel
from tfcf.envs.python.images import Channels
from tfcf.envs.python.opponents import MakeOpponent, RandomOpponent, against_opponents
from tfcf.errors import UsageError
from tfcf.imports import import_object


@dataclass(frozen=True)
class Reading:
    """How an environment is read, which must stay the same for a team's whole life.

    Attributes:
        order: The agents' names in the networks' order, if that is already settled.
        channels: Where images have their channels.
        state: Whether the state is wanted.
    """

    order: tuple[str, ...] = ()
    channels: Channels = "auto"
    state: bool = True


@dataclass(frozen=True)
class Recipe:
    """The keys of `EnvConfig` that a worker needs, and the factory that overrides them."""

    name: str
    id: str | None
    kwargs: dict[str, Any]
    team_reward: str
    factory: Callable[..., Any] | None = None
    reading: Reading = Reading()
    team: tuple[str, ...] = ()
    make_opponent: MakeOpponent = RandomOpponent

    def make(self) -> tuple[Any, str]:
        """An environment with PettingZoo's parallel API, and a note on how it was read."""
        source = "the environment factory" if self.factory else f"env.id {self.id!r}"
        # Runs from before env.channels took every Dict space for one agent's.
        dict_teams = self.reading.channels != "earlier"
        try:
            made = self._find_maker()(**_copy_containers(self.kwargs))
            env, note = as_parallel(made, source, dict_teams)
            return against_opponents(env, self.team, self.make_opponent), note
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
        if "/" in self.id:
            return _pettingzoo_maker(self.id)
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


def _pettingzoo_maker(env_id: str) -> Callable[..., Any]:
    module_name, _, name = env_id.rpartition(":")
    if module_name:
        import_object(module_name, "env.id")  # A package registers its ids when it is imported.
    if not hasattr(pettingzoo, "make"):
        raise UsageError(f"env.id: an id such as {name!r} needs a newer PettingZoo, with `make`.")
    return lambda **kwargs: pettingzoo.make("parallel", name, **kwargs)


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
