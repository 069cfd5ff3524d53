"""Finds the users' own code that a config names as `module:Name`."""

import difflib
import importlib
import sys
from pathlib import Path
from typing import Any

from tfcf.errors import UsageError

# A run stores its learner's `module:Class`, so the places that these classes once had still work.
_MOVED = {f"tfcf.learners.iql:{name}": f"tfcf.learners.qmix:{name}" for name in ("VDN", "QMIX")}


def current_path(path: str) -> str:
    return _MOVED.get(path, path)


def import_object(path: str, key: str) -> Any:
    """Imports `module` or `module:Name` from the working directory or the Python path.

    `key` is the config key that gave `path`, for the error message.
    """
    module_name, _, attributes = current_path(path).partition(":")
    if not all(part.isidentifier() for part in module_name.split(".")):
        raise UsageError(
            f"{key}: {path!r} is not of the form module:Name. Give a module's dotted name, "
            "without folders or '.py'."
        )
    # A console script, unlike `python -m`, leaves the working directory off the path.
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))
    importlib.invalidate_caches()
    try:
        found = importlib.import_module(module_name)
    except ImportError as error:
        raise UsageError(
            f"{key}: cannot import {module_name!r} ({error}). It is looked for on the Python path "
            f"and in {Path.cwd()}."
        ) from error
    for attribute in filter(None, attributes.split(".")):
        if not hasattr(found, attribute):
            close = difflib.get_close_matches(attribute, dir(found), n=1)
            hint = f" Did you mean {close[0]!r}?" if close else ""
            raise UsageError(f"{key}: {module_name!r} has no {attributes!r}.{hint}")
        found = getattr(found, attribute)
    return found


def path_of(thing: Any) -> str:
    """The `module:Name` of a class or function."""
    return f"{thing.__module__}:{getattr(thing, '__qualname__', type(thing).__qualname__)}"
