"""Draws smooth shapes in a task's own coordinates, with y pointing up."""

import numpy as np
from PIL import Image, ImageDraw, ImageFont

Colour = tuple[int, ...]
Point = tuple[float, float]

BACKGROUND, FLOOR, INK = (17, 21, 30), (38, 46, 60), (226, 232, 240)
BLUE, RED, GREEN, GOLD = (66, 153, 245), (240, 90, 84), (94, 214, 130), (250, 204, 84)

_OVERSAMPLING = 3


class Canvas:
    """The rectangle from `low` to `high`, whose longer side is `pixels` long."""

    def __init__(self, low: Point, high: Point, pixels: int) -> None:
        self._left, self._top = low[0], high[1]
        extent = np.subtract(high, low)
        self._scale = _OVERSAMPLING * pixels / extent.max()
        width, height = (_OVERSAMPLING * round(side) for side in pixels * extent / extent.max())
        self._image = Image.new("RGB", (width, height), BACKGROUND)
        self._draw = ImageDraw.Draw(self._image, "RGBA")

    def box(self, low: Point, high: Point, colour: Colour) -> None:
        if high[0] > low[0]:
            self._draw.rectangle([self._at(low[0], high[1]), self._at(high[0], low[1])], colour)

    def disc(self, x: float, y: float, radius: float, colour: Colour) -> None:
        self._draw.ellipse(self._around(x, y, radius), colour)

    def ring(self, x: float, y: float, radius: float, colour: Colour, width: float) -> None:
        self._draw.ellipse(self._around(x, y, radius), None, colour, self._length(width))

    def line(self, start: Point, end: Point, colour: Colour, width: float) -> None:
        self._draw.line([self._at(*start), self._at(*end)], colour, self._length(width))

    def text(self, x: float, y: float, text: str, colour: Colour, size: float) -> None:
        font = ImageFont.load_default(self._length(size))
        self._draw.text(self._at(x, y), text, colour, font, anchor="mm")

    def pixels(self) -> np.ndarray:
        """uint8 [height, width, 3]."""
        return np.array(self._image.reduce(_OVERSAMPLING))

    def _at(self, x: float, y: float) -> Point:
        return float((x - self._left) * self._scale), float((self._top - y) * self._scale)

    def _around(self, x: float, y: float, radius: float) -> list[Point]:
        return [self._at(x - radius, y + radius), self._at(x + radius, y - radius)]

    def _length(self, length: float) -> int:
        return max(1, round(length * self._scale))
