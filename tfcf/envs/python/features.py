"""Turns a value of any observation space into a flat vector.

A space is first reduced to a *layout*, which is plain JSON, so that a saved policy encodes its
observations without the environment.
"""

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from tfcf.envs.python.images import Channels, pixel_layout
from tfcf.errors import UsageError
from tfcf.spec import ImageShape

Layout = dict[str, Any]
Writer = Callable[[Any, np.ndarray], None]


class FormatError(ValueError):
    """A value that does not fit its space. Callers add whose value it was."""


def layout_of(space: spaces.Space, field: str, channels: Channels = "auto") -> Layout:
    """The layout of an observation space. `field` names it in errors."""
    if isinstance(space, spaces.Box):
        return box_layout(space.shape) | pixel_layout(space, channels)
    if isinstance(space, spaces.MultiBinary):
        return box_layout(space.shape)
    if isinstance(space, spaces.Discrete):
        return {"kind": "one_hot", "sizes": [int(space.n)], "starts": [int(space.start)]}
    if isinstance(space, spaces.MultiDiscrete):
        sizes, starts = space.nvec.ravel().tolist(), space.start.ravel().tolist()
        return {"kind": "one_hot", "sizes": sizes, "starts": starts}
    if isinstance(space, spaces.Text):
        # A character set's order differs between processes.
        characters = "".join(sorted(space.character_set))
        return {"kind": "text", "length": int(space.max_length), "characters": characters}
    if isinstance(space, spaces.Dict):
        keys = sorted(space.spaces, key=str)
        parts = [layout_of(space[key], f"{field}[{key!r}]", channels) for key in keys]
        return {"kind": "dict", "keys": [plain_key(key, field) for key in keys], "parts": parts}
    if isinstance(space, spaces.Tuple | spaces.OneOf):
        parts = [layout_of(part, f"{field}[{i}]", channels) for i, part in enumerate(space.spaces)]
        return {"kind": "tuple" if isinstance(space, spaces.Tuple) else "one_of", "parts": parts}
    if isinstance(space, spaces.Sequence | spaces.Graph):
        raise UsageError(
            f"{field} is a {type(space).__name__} space, which has no largest size, and networks "
            "need a fixed one. Pad it into a Box, with a MultiBinary that marks the entries in use."
        )
    raise UsageError(f"{field} has the space {space!r}, which is not one of Gymnasium's own.")


def layout_like(value: Any, field: str, channels: Channels = "auto") -> Layout:
    """The layout of an example value, for a state that declares no space."""
    if isinstance(value, Mapping):
        keys = sorted(value, key=str)
        parts = [layout_like(value[key], f"{field}[{key!r}]", channels) for key in keys]
        return {"kind": "dict", "keys": [plain_key(key, field) for key in keys], "parts": parts}
    if isinstance(value, tuple | list) and not all(map(np.isscalar, value)):
        parts = [layout_like(part, f"{field}[{i}]", channels) for i, part in enumerate(value)]
        return {"kind": "tuple", "parts": parts}
    array = np.asarray(value)
    if array.dtype.kind not in "biuf":
        raise FormatError(f"{field} is {value!r:.60}, not numbers")
    if array.dtype == np.uint8:
        return layout_of(spaces.Box(0, 255, array.shape, np.uint8), field, channels)
    return box_layout(array.shape)


def box_layout(shape: tuple[int, ...]) -> Layout:
    """The layout of an array that is only flattened."""
    return {"kind": "box", "shape": [int(side) for side in shape]}


def plain_key(key: Any, field: str) -> str | int:
    """A Dict key in a form that survives JSON and still finds its entry."""
    if isinstance(key, int | np.integer):
        return int(key)
    if isinstance(key, str):
        return key
    raise UsageError(f"{field} has the key {key!r}. Keys must be strings or integers.")


class Features:
    """A layout compiled into a function that writes straight into a row of the output.

    Attributes:
        size: The length of the vector.
        images: The shapes of the images that lead it.
        pixel_levels: As in `AgentSpec`.
        write: Takes a value and a float32 row of at least `size` entries.
    """

    def __init__(self, layout: Layout, field: str) -> None:
        images = images_in(layout)
        self.images: tuple[ImageShape, ...] = tuple(tuple(image["image"]) for image in images)
        self.pixel_levels = tuple(image.get("levels", 0) for image in images)
        self._next_pixel = 0
        self.size = sum(map(math.prod, self.images))
        self._fields: list[tuple[slice, str]] = []
        self._sparse = False
        fill = self._compile(layout, field)

        def clear_and_fill(value: Any, out: np.ndarray) -> None:
            out.fill(0)
            fill(value, out)

        self.write: Writer = clear_and_fill if self._sparse else fill

    def field_at(self, index: int) -> str:
        """The name of the part of the value that feature `index` came from."""
        return next(name for place, name in self._fields if place.start <= index < place.stop)

    def _claim(self, size: int, field: str, image: bool = False) -> slice:
        start = self._next_pixel if image else self.size
        if image:
            self._next_pixel += size
        else:
            self.size += size
        self._fields.append((slice(start, start + size), field))
        return slice(start, start + size)

    def _compile(self, layout: Layout, field: str) -> Writer:
        kind = layout["kind"]
        if kind == "box":
            place = self._claim(math.prod(layout["shape"]), field, "image" in layout)
            return _box_writer(layout, place, field)
        self._sparse |= kind not in ("dict", "tuple")
        if kind == "one_hot":
            return _one_hot_writer(layout, self._claim(sum(layout["sizes"]), field).start, field)
        if kind == "text":
            size = layout["length"] * len(layout["characters"])
            return _text_writer(layout, self._claim(size, field).start, field)
        keys = layout.get("keys", range(len(layout["parts"])))
        parts = {
            key: self._compile(part, f"{field}[{key!r}]")
            for key, part in zip(keys, layout["parts"], strict=True)
        }
        if kind == "one_of":
            return _one_of_writer(parts, self._claim(len(parts), field).start, field)
        return _parts_writer(parts, field)


def images_in(layout: Layout) -> list[Layout]:
    if "image" in layout:
        return [layout]
    return [image for part in layout.get("parts", ()) for image in images_in(part)]


def _box_writer(layout: Layout, place: slice, field: str) -> Writer:
    shape, axes, bounds = tuple(layout["shape"]), layout.get("axes"), layout.get("range")

    def write(value: Any, out: np.ndarray) -> None:
        if type(value) is not np.ndarray or value.shape != shape or value.dtype.kind != "f":
            value = _as_array(value, shape, field)
        out[place] = (value.transpose(axes) if axes else value).ravel()
        if bounds:
            scaled = out[place]
            scaled -= bounds[0]
            scaled /= bounds[1] - bounds[0]

    return write


def _as_array(value: Any, shape: tuple[int, ...], field: str) -> np.ndarray:
    try:
        array = np.asarray(value)
    except ValueError as error:
        raise FormatError(f"{field} is not an array of shape {shape}: {error}") from None
    if array.dtype.kind not in "biuf":
        raise FormatError(f"{field} is {value!r:.60}, not numbers of shape {shape}")
    # Axes of length 1 move no number; any other difference would scramble or repeat them.
    if array.shape != shape and array.squeeze().shape != tuple(n for n in shape if n != 1):
        raise FormatError(f"{field} has shape {array.shape}, but should have shape {shape}")
    return array.reshape(shape)


def _one_hot_writer(layout: Layout, offset: int, field: str) -> Writer:
    sizes = layout["sizes"]
    offsets = (offset + np.cumsum([0, *sizes[:-1]])).tolist()
    blocks = list(zip(offsets, layout["starts"], sizes, strict=True))

    def write(value: Any, out: np.ndarray) -> None:
        numbers = np.asarray(value).ravel().tolist()
        if len(numbers) != len(blocks):
            raise FormatError(f"{field} has {len(numbers)} entries, but should have {len(blocks)}")
        for number, (place, start, size) in zip(numbers, blocks, strict=True):
            if number not in range(start, start + size):
                raise FormatError(
                    f"{field} holds {number!r}, not an integer from {start} to {start + size - 1}"
                )
            out[place + int(number) - start] = 1

    return write


def _text_writer(layout: Layout, offset: int, field: str) -> Writer:
    codes = {character: code for code, character in enumerate(layout["characters"])}

    def write(value: Any, out: np.ndarray) -> None:
        if not isinstance(value, str) or len(value) > layout["length"] or set(value) - set(codes):
            raise FormatError(f"{field} is {value!r:.60}, which its Text space does not hold")
        for position, character in enumerate(value):
            out[offset + position * len(codes) + codes[character]] = 1

    return write


def _parts_writer(parts: dict[Any, Writer], field: str) -> Writer:
    def write(value: Any, out: np.ndarray) -> None:
        for key, write_part in parts.items():
            try:
                part = value[key]
            except (LookupError, TypeError):
                raise FormatError(f"{field} has no entry {key!r}") from None
            write_part(part, out)

    return write


def _one_of_writer(parts: dict[Any, Writer], offset: int, field: str) -> Writer:
    def write(value: Any, out: np.ndarray) -> None:
        if not isinstance(value, tuple | list) or len(value) != 2 or int(value[0]) not in parts:
            raise FormatError(f"{field} is {value!r:.60}, not a OneOf's (index, value)")
        out[offset + int(value[0])] = 1
        parts[int(value[0])](value[1], out)

    return write
