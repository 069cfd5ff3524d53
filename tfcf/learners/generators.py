"""Keeps a run's use of the global random generators apart from its caller's."""

import contextlib
import random
from collections.abc import Iterator
from typing import Any

import keras
import numpy as np

# Keras and TensorFlow offer a way to seed their generators, but none to read or restore them.
from keras.src.backend.common import global_state
from tensorflow.python.eager import context

_KERAS = ("global_random_seed", "global_seed_generator")


class Generators:
    """A run's own state of the generators of Python, NumPy, TensorFlow and Keras.

    Keras's initialisers draw from these, and so may a user's layers and callbacks.
    """

    def __init__(self, seed: int) -> None:
        self._seed, self._in_use = seed, False
        self._state: tuple[Any, ...] | None = None

    @contextlib.contextmanager
    def in_use(self) -> Iterator[None]:
        """Each block goes on where the last one stopped, and gives the caller's state back."""
        if self._in_use:
            yield
            return
        callers, self._in_use = _get_state(), True
        try:
            if self._state is None:
                keras.utils.set_random_seed(self._seed)
            else:
                _set_state(self._state)
            yield
        finally:
            self._state, self._in_use = _get_state(), False
            _set_state(callers)


def _get_state() -> tuple[Any, ...]:
    eager = context.context()
    return (
        random.getstate(),
        np.random.get_state(legacy=False),
        (eager._seed, getattr(eager, "_rng", None)),
        [global_state.get_global_attribute(name) for name in _KERAS],
    )


def _set_state(state: tuple[Any, ...]) -> None:
    python, numpy, tensorflow, of_keras = state
    random.setstate(python)
    np.random.set_state(numpy)
    context.context()._seed, context.context()._rng = tensorflow
    for name, value in zip(_KERAS, of_keras, strict=True):
        global_state.set_global_attribute(name, value)
