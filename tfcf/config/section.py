"""The base of every config section, and the kinds of value that they share."""

import contextlib
from collections.abc import Iterator
from contextvars import ContextVar
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import BaseModel, ConfigDict, Field

Count = Annotated[int, Field(ge=1, le=10**15)]
Steps = Annotated[int, Field(ge=0, le=10**15)]
Share = Annotated[float, Field(ge=0, le=1)]
Positive = Annotated[float, Field(gt=0)]
Weight = Annotated[float, Field(ge=0)]

_reads: ContextVar[set[tuple[type, str]] | None] = ContextVar("reads", default=None)


class Section(BaseModel):
    """Typed keys. The string under a key is its entry in the manual."""

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        allow_inf_nan=False,
        use_attribute_docstrings=True,
    )

    if not TYPE_CHECKING:  # A type checker would take any name for a key.

        def __getattribute__(self, name: str) -> Any:
            if (reads := _reads.get()) is not None:
                reads.add((type(self), name))
            return super().__getattribute__(name)


@contextlib.contextmanager
def noting_reads() -> Iterator[set[tuple[type, str]]]:
    """Collects the section's class and the name of every attribute that the block reads."""
    reads: set[tuple[type, str]] = set()
    token = _reads.set(reads)
    try:
        yield reads
    finally:
        _reads.reset(token)
