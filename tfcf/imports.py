"""Finds the users' own code that a config names as `module:Name`."""

import difflib
import importlib
import importlib.util
import re
import sys
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from typing import Any

from tfcf.errors import UsageError

# A run stores its learner's `module:Class`, so the places that these classes once had still work.
_MOVED = {f"tfcf.learners.iql:{name}": f"tfcf.learners.qmix:{name}" for name in ("VDN", "QMIX")}


def current_path(path: str) -> str:
    return _MOVED.get(path, path)


def has_moved(old: str, new: str) -> bool:
    """Whether `module:Name` keeps its Name, and its old module no longer defines that.

    Nothing is imported, because `old` comes from a checkpoint, which the user cannot read.
    """
    (module, _, name), (new_module, _, new_name) = old.partition(":"), new.partition(":")
    parts = f"{module}.{new_module}.{name}".split(".")
    if name != new_name or not all(map(str.isidentifier, parts)):
        return False
    if new_module not in sys.modules and not _find_module(new_module):
        return False
    spec = _find_module(module)
    if not (spec and spec.origin and Path(spec.origin).is_file()):
        return True
    own = name.partition(".")[0]
    source = Path(spec.origin).read_text(errors="replace")
    return not re.search(rf"^\s*((class|def)\s+{own}\b|{own}\s*[:=])", source, re.MULTILINE)


def _find_module(name: str) -> ModuleSpec | None:
    """`importlib.util.find_spec` on a dotted name would import the packages above it."""
    _look_in_working_directory()
    top, *parts = name.split(".")
    spec = None if top == "__main__" else importlib.util.find_spec(top)
    for part in parts:
        folders = spec.submodule_search_locations if spec else None
        spec = PathFinder.find_spec(part, list(folders)) if folders else None
    return spec


def _look_in_working_directory() -> None:
    # A console script, unlike `python -m`, leaves the working directory off the path.
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))
    importlib.invalidate_caches()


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
    _look_in_working_directory()
    try:
        found = importlib.import_module(module_name)
    except ImportError as error:
        advice = "It was found, but one of its own imports fails."
        if isinstance(error, ModuleNotFoundError) and f"{module_name}.".startswith(
            f"{error.name}."
        ):
            advice = f"It is looked for on the Python path and in {Path.cwd()}."
        raise UsageError(f"{key}: cannot import {module_name!r} ({error}). {advice}") from error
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
