"""Gives each environment its own copy of `np.random` and `random`.

Environments that use these would otherwise depend on which others share their process.
"""

import contextlib
import random
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.random import mtrand


class GlobalGenerators:
    """They are the global ones inside a `with` block."""

    def __init__(self, seed: int) -> None:
        self._numpy = np.random.MT19937(seed)
        self._keep(random.Random(seed))

    def __enter__(self) -> None:
        mtrand.set_bit_generator(self._numpy)
        random.setstate(self._python)

    def __exit__(self, *_: object) -> None:
        # Copying the state takes a tenth of a quick environment's step, and most never use it.
        if random.random() != self._next_if_unused:
            self._keep(random)

    def _keep(self, generator: Any) -> None:
        self._python = generator.getstate()
        self._next_if_unused = generator.random()


@contextlib.contextmanager
def keeping_global_generators() -> Iterator[None]:
    numpy, python = mtrand.get_bit_generator(), random.getstate()
    try:
        yield
    finally:
        mtrand.set_bit_generator(numpy)
        random.setstate(python)
