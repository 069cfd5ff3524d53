"""Shortens and times the start of a run."""

import contextlib
import gc
import importlib
import importlib.util
import os
import sys
import time
import types
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import psutil

# Keras imports these if they are installed, for its audio and plotting helpers.
_UNUSED_BY_TRAINING = ("scipy.signal", "matplotlib.pyplot")
# Each loads more slowly after TensorFlow. TensorFlow Probability would then load all its parts,
# and pydantic would search every module for the schema's source.
_BEFORE_TENSORFLOW = ("ml_dtypes", "tensorflow_probability", "tfcf.envs.battle.schema")


class _Deferred(types.ModuleType):
    """Stands in for a module, and imports it when it is first used."""

    def __getattr__(self, name: str) -> Any:
        if name == "__file__":  # `inspect` asks every module for it.
            raise AttributeError(name)
        self.withdraw()
        return getattr(importlib.import_module(self.__name__), name)

    def withdraw(self) -> None:
        if sys.modules.get(self.__name__) is self:
            del sys.modules[self.__name__]


@contextlib.contextmanager
def quick_imports() -> Iterator[None]:
    """Saves seconds of the import of TensorFlow and Keras."""
    deferred = {
        name: _Deferred(name)
        for name in _UNUSED_BY_TRAINING
        if name not in sys.modules and importlib.util.find_spec(name.partition(".")[0])
    }
    sys.modules.update(deferred)
    # These imports make objects that live for good, so scanning them finds nothing.
    gc.disable()
    try:
        for name in _BEFORE_TENSORFLOW:
            importlib.import_module(name)
        yield
    finally:
        gc.freeze()
        gc.enable()
        for module in deferred.values():
            module.withdraw()


def process_start() -> float:
    """As a `time.time()`, so that a run's start-up includes Python's and the imports."""
    stat = Path("/proc/self/stat")
    if not stat.is_file():
        return psutil.Process().create_time()
    # psutil counts from a boot time in whole seconds, which a container may also misreport.
    ticks = int(stat.read_text().rpartition(")")[2].split()[19])
    return time.time() - time.clock_gettime(time.CLOCK_BOOTTIME) + ticks / os.sysconf("SC_CLK_TCK")
