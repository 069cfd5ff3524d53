"""Makes the callbacks and transforms that a config names as `module:Class`."""

import inspect
from typing import Any

from tfcf.config.schema import Plugin
from tfcf.errors import UsageError
from tfcf.imports import import_object


def make_plugin(plugin: Plugin, key: str, *arguments: Any) -> Any:
    """An instance of the class that a config names under `key`, with its options."""
    kind = import_object(plugin.name, key)
    if not callable(kind):
        raise UsageError(f"{key}: {plugin.name} is not a class. Name one as module:Class.")
    try:
        inspect.signature(kind).bind(*arguments, **plugin.options)
    except TypeError as error:
        raise UsageError(f"{key}: cannot make {plugin.name}: {error}.") from error
    return kind(*arguments, **plugin.options)
