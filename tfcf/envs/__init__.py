"""Built-in tensor tasks, and adapters for environments written in Python.

Names load on first use, because environment workers import this package without TensorFlow.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tfcf.envs.task import Outcome, Task, View
    from tfcf.envs.view import parallel_env
    from tfcf.spec import AgentSpec, Entities, EnvSpec

__all__ = ["AgentSpec", "Entities", "EnvSpec", "Outcome", "Task", "View", "parallel_env"]

_HOMES = {
    "AgentSpec": "tfcf.spec",
    "Entities": "tfcf.spec",
    "EnvSpec": "tfcf.spec",
    "Outcome": "tfcf.envs.task",
    "Task": "tfcf.envs.task",
    "View": "tfcf.envs.task",
    "parallel_env": "tfcf.envs.view",
}


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(importlib.import_module(_HOMES[name]), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
