"""Brings an action space to discrete choices and continuous values, and its masks with it."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from tfcf.envs.python.features import FormatError, Layout, plain_key
from tfcf.errors import UsageError

Builder = Callable[[list[float], list[float]], Any]

MOST_INTEGER_OPTIONS = 1024
# Environments write float32's largest number for "no bound".
LARGEST_BOUND = 1e30


def action_layout_of(space: spaces.Space, field: str) -> Layout:
    """The layout, in plain JSON, of an action space. `field` names it in errors."""
    if isinstance(space, spaces.Discrete):
        return {"kind": "discrete", "sizes": [int(space.n)], "starts": [int(space.start)]}
    if isinstance(space, spaces.MultiDiscrete):
        return _choices_layout("choices", space, space.nvec, space.start)
    if isinstance(space, spaces.MultiBinary):
        return _choices_layout("binary", space, np.full(space.shape, 2), np.zeros(space.shape, int))
    if isinstance(space, spaces.Box):
        return _box_layout(space, field)
    if isinstance(space, spaces.Dict):
        keys = sorted(space.spaces, key=str)
        parts = [action_layout_of(space[key], f"{field}[{key!r}]") for key in keys]
        return {"kind": "dict", "keys": [plain_key(key, field) for key in keys], "parts": parts}
    if isinstance(space, spaces.Tuple):
        parts = [action_layout_of(part, f"{field}[{i}]") for i, part in enumerate(space.spaces)]
        return {"kind": "tuple", "parts": parts}
    raise UsageError(
        f"{field} has the space {space!r}. Actions can be Discrete, MultiDiscrete, MultiBinary, "
        "a bounded Box, or a Dict or Tuple of these."
    )


def _array_form(space: Any) -> Layout:
    return {"shape": [int(side) for side in space.shape], "dtype": str(space.dtype)}


def _choices_layout(kind: str, space: spaces.Space, sizes: Any, starts: Any) -> Layout:
    sizes, starts = (np.asarray(numbers, np.int64).ravel().tolist() for numbers in (sizes, starts))
    return {"kind": kind, "sizes": sizes, "starts": starts, **_array_form(space)}


def _box_layout(space: spaces.Box, field: str) -> Layout:
    low, high = space.low.astype(float).ravel(), space.high.astype(float).ravel()
    if not space.is_bounded() or (np.abs([low, high]) > LARGEST_BOUND).any():
        raise UsageError(
            f"{field} is an unbounded Box, {space}. A policy's outputs are scaled to the bounds, "
            "so give the space a finite low and high."
        )
    if space.low.dtype.kind == "f":
        return {"kind": "box", "low": low.tolist(), "high": high.tolist(), **_array_form(space)}
    if (high - low >= MOST_INTEGER_OPTIONS).any():
        raise UsageError(
            f"{field} is a Box of integers with over {MOST_INTEGER_OPTIONS} options, {space}. "
            "Make it a Box of floats and round in the environment."
        )
    return _choices_layout("choices", space, high - low + 1, low)


class Actions:
    """A compiled action layout.

    Attributes:
        choices, low, high: As in `AgentSpec`.
        build: Makes the environment's action from the choices and the values on the -1 to 1 scale.
    """

    def __init__(self, layout: Layout) -> None:
        self.choices: tuple[int, ...] = ()
        self.low: tuple[float, ...] = ()
        self.high: tuple[float, ...] = ()
        self._layout = layout
        self.build: Builder = self._compile(layout)

    def is_table(self, mask: Any) -> bool:
        """Whether `mask` is a [first, second] table, rather than a mask for each choice."""
        if len(self.choices) != 2 or self.low or isinstance(mask, Mapping):
            return False
        if isinstance(mask, tuple) and self.choices == (2, 2):  # Gymnasium's form fits too.
            return False
        return _has_rows(mask, [self.choices[1]] * self.choices[0])

    def split_mask(self, mask: Any) -> list[np.ndarray]:
        """A bool array for each choice, from a mask in Gymnasium's form or joined end to end."""
        return _split_mask(self._layout, mask)

    def _compile(self, layout: Layout) -> Builder:
        kind = layout["kind"]
        if kind == "box":
            first = len(self.low)
            self.low += tuple(layout["low"])
            self.high += tuple(layout["high"])
            return _box_builder(layout, slice(first, len(self.low)))
        if "sizes" in layout:
            first = len(self.choices)
            self.choices += tuple(layout["sizes"])
            return _choices_builder(layout, slice(first, len(self.choices)))
        parts = [self._compile(part) for part in layout["parts"]]
        if kind == "tuple":
            return lambda choices, values: tuple(part(choices, values) for part in parts)
        named = list(zip(layout["keys"], parts, strict=True))
        return lambda choices, values: {key: part(choices, values) for key, part in named}


def _box_builder(layout: Layout, place: slice) -> Builder:
    low, high = np.array(layout["low"]), np.array(layout["high"])
    middle, radius = (low + high) / 2, (high - low) / 2

    def build(choices: list[float], values: list[float]) -> np.ndarray:
        if any(map(math.isnan, values[place])):
            raise FormatError(f"the action {values[place]} holds NaN")
        scaled = np.minimum(np.maximum(middle + radius * values[place], low), high)
        return scaled.astype(layout["dtype"]).reshape(layout["shape"])

    return build


def _choices_builder(layout: Layout, place: slice) -> Builder:
    ranges = list(zip(layout["starts"], layout["sizes"], strict=True))

    def option(choice: float, start: int, size: int) -> int:
        if not 0 <= choice < size:
            raise FormatError(f"the action {choice} is not one of its {size} options")
        return start + int(choice)

    def build_one(choices: list[float], values: list[float]) -> int:
        return option(choices[place.start], *ranges[0])

    def build_array(choices: list[float], values: list[float]) -> np.ndarray:
        options = [option(c, *r) for c, r in zip(choices[place], ranges, strict=True)]
        return np.array(options, layout["dtype"]).reshape(layout["shape"])

    return build_one if layout["kind"] == "discrete" else build_array


def _sizes(layout: Layout) -> list[int]:
    return layout.get("sizes") or [n for part in layout.get("parts", ()) for n in _sizes(part)]


def _has_rows(mask: Any, lengths: list[int]) -> bool:
    try:
        return [len(row) for row in mask] == lengths
    except TypeError:
        return False


def _flatten(mask: Any) -> np.ndarray:
    if isinstance(mask, tuple | list) and mask and not np.isscalar(mask[0]):
        return np.concatenate(
            [_flatten(part) for part in mask if part is not None] or [np.zeros(0)]
        )
    return np.asarray(mask).ravel()


def _split_mask(layout: Layout, mask: Any) -> list[np.ndarray]:
    sizes = _sizes(layout)
    if mask is None or not sizes:
        return [np.ones(size, bool) for size in sizes]
    parts = layout.get("parts", [])
    by_part: Any = None
    if layout["kind"] == "dict" and isinstance(mask, Mapping):
        if unknown := set(mask) - set(layout["keys"]):
            raise FormatError(f"action_mask has the keys {unknown}, which the action lacks")
        by_part = [mask.get(key) for key in layout["keys"]]
    elif layout["kind"] == "tuple" and isinstance(mask, tuple | list) and len(mask) == len(parts):
        by_part = None if np.isscalar(mask[0]) else mask
    if by_part is not None:
        return [block for pair in zip(parts, by_part, strict=True) for block in _split_mask(*pair)]
    flat = _flatten(mask)
    if flat.dtype.kind not in "biuf" or not (flat >= 0).all():
        raise FormatError(f"action_mask is {mask!r:.60}, but should hold 1 (legal) and 0")
    if layout["kind"] == "binary" and flat.size == len(sizes):
        # Gymnasium's form: 0 and 1 force the bit, and 2 leaves it free.
        return list(np.stack([flat != 1, flat != 0], axis=1))
    if flat.size != sum(sizes):
        raise FormatError(f"action_mask has {flat.size} entries, but the choices have {sizes}")
    return [flat != 0] if len(sizes) == 1 else np.split(flat != 0, np.cumsum(sizes[:-1]))
