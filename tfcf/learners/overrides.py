"""Finds the methods of a user's learner that are meant as overrides, and that nothing calls."""

import difflib
import functools
import inspect
from collections.abc import Iterable
from typing import Any

from tfcf.learners.base import Learner

# No update is meant to call these.
_MAY_REST = {"credit", "get_weights", "set_up"}


def watch_overrides(learner: Learner, built_in: Iterable[type[Learner]]) -> set[str]:
    """The user's methods that are named like a built-in learner's. Each leaves the set when called.

    That takes in a method which only another learner has, and a misspelt one.
    """
    hooks = {name for kind in built_in for name in _methods(kind)} - _MAY_REST
    uncalled = {
        name
        for name, method in _methods(type(learner)).items()
        if not str(method.__module__).startswith("tfcf.")
        and name not in vars(learner)
        and difflib.get_close_matches(name, hooks, cutoff=0.8)
    }

    def noting_call(name: str, /, *arguments: Any, **options: Any) -> Any:
        uncalled.discard(name)
        return getattr(type(learner), name)(learner, *arguments, **options)

    for name in uncalled:
        noting = functools.partial(noting_call, name)
        setattr(learner, name, functools.update_wrapper(noting, getattr(learner, name)))
    return uncalled


def _methods(kind: type) -> dict[str, Any]:
    found = {name: inspect.getattr_static(kind, name) for name in dir(kind) if name[0] != "_"}
    return {name: method for name, method in found.items() if inspect.isfunction(method)}
