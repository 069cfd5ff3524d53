"""Draws one board. A place is (column, row), with row 0 at the top."""

from typing import Any

import numpy as np

from tfcf.envs.canvas import BACKGROUND, BLUE, FLOOR, GOLD, GREEN, INK, RED, Canvas, Colour

_PIXELS = 512
_SHELF = (104, 116, 140)


def foraging(side: int, world: Any) -> np.ndarray:
    """Foods are green squares and players blue discs, each with its level."""
    canvas = _board(side, side, f"step {world.steps}")
    for (row, column), level in zip(world.foods, world.food_levels, strict=True):
        if level:
            _square(canvas, column, row, 0.36, GREEN)
            canvas.text(column, -row, str(level), BACKGROUND, 0.55)
    for (row, column), level in zip(world.players, world.levels, strict=True):
        canvas.disc(column, -row, 0.4, BLUE)
        canvas.text(column, -row, str(level), INK, 0.55)
    return canvas.pixels()


def warehouse(
    size: tuple[int, int],
    goals: np.ndarray,
    shelves: np.ndarray,
    requests: np.ndarray,
    robots: np.ndarray,
    facing: np.ndarray,
    loaded: np.ndarray,
    steps: int,
) -> np.ndarray:
    """Goals are green, requested shelves gold, and robots blue, or red under a load."""
    canvas = _board(*size, f"step {steps}")
    for places, half_side, colour in (goals, 0.47, GREEN), (shelves, 0.4, _SHELF):
        for column, row in places:
            _square(canvas, column, row, half_side, colour)
    for column, row in requests:
        _square(canvas, column, row, 0.4, GOLD)
    for place, ahead, has_load in zip(robots * [1, -1], facing * [1, -1], loaded, strict=True):
        canvas.disc(place[0], place[1], 0.32, RED if has_load else BLUE)
        canvas.line(place, place + 0.32 * (ahead - place), INK, 0.1)
    return canvas.pixels()


def _board(columns: int, rows: int, title: str) -> Canvas:
    header = 0.07 * rows
    canvas = Canvas((-0.6, 0.4 - rows), (columns - 0.4, 0.6 + header), _PIXELS)
    for column, row in np.ndindex(columns, rows):
        _square(canvas, column, row, 0.47, FLOOR)
    canvas.text((columns - 1) / 2, 0.55 + header / 2, title, INK, 0.6 * header)
    return canvas


def _square(canvas: Canvas, column: int, row: int, half_side: float, colour: Colour) -> None:
    canvas.box(
        (column - half_side, -row - half_side), (column + half_side, half_side - row), colour
    )
