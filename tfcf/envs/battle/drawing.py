"""Draws one battle: terrain, bodies, health, shields and who shoots whom."""

import math

import numpy as np

from tfcf.envs.battle.maps import BattleMap, Unit
from tfcf.envs.canvas import BACKGROUND, BLUE, FLOOR, GOLD, GREEN, INK, RED, Canvas, Point

_PIXELS = 768
_HEADER = 2.0
_FLOOR_STRIPE = (42, 51, 66)
_SHIELD = (150, 225, 255)
_LETTERS = {"marauder": "R", "medivac": "+", "zergling": "G"}


def draw(battle_map: BattleMap, world: dict[str, np.ndarray]) -> np.ndarray:
    """`world` is one row of `Battle`'s -> uint8 [height, width, 3]."""
    ys, xs = np.nonzero(battle_map.walkable)
    west, east, south, north = xs.min(), xs.max() + 1, ys.min(), ys.max() + 1
    canvas = Canvas((west - 0.5, south - 0.5), (east + 0.5, north + _HEADER), _PIXELS)
    for x, y in zip(xs.tolist(), ys.tolist(), strict=True):
        canvas.box((x, y), (x + 1, y + 1), _FLOOR_STRIPE if (x + y) % 2 else FLOOR)

    units, n = battle_map.units, len(battle_map.allies)
    if battle_map.pool:
        units = tuple(battle_map.pool[kind] for kind in world["kind"])
    places = list(zip(world["x"].tolist(), world["y"].tolist(), strict=True))
    colours = [BLUE] * n + [RED] * len(battle_map.enemies)
    alive = world["health"] > 0
    living = sorted(np.flatnonzero(alive), key=lambda i: units[i].type.flies)
    for i in np.flatnonzero(~alive):
        canvas.ring(*places[i], units[i].type.radius * 0.7, (*colours[i], 70), 0.06)
    for i in living:
        j = world["target"][i]
        reach = units[i].type.range + units[i].type.radius + units[j].type.radius
        if j >= 0 and math.dist(places[i], places[j]) <= reach:
            colour = GREEN if units[i].type.heals else colours[i]
            canvas.line(places[i], places[j], (*colour, 190), 0.08)
            x, y = places[j]
            canvas.disc(x, y, units[j].type.radius + 0.14, (*colour, 110))
    for i in living:
        x, y = places[i]
        radius, name = units[i].type.radius, units[i].name
        canvas.disc(x, y, radius, colours[i])
        canvas.ring(x, y, radius, (*BACKGROUND, 160), 0.05)
        canvas.text(x, y, _LETTERS.get(name, name[:1].upper()), INK, 1.2 * radius)
    for i in living:
        shield = world["shield"][i] if "shield" in world else 0.0
        _bars(canvas, units[i], places[i], world["health"][i], shield)

    top, quarter = north + _HEADER / 2, (east - west) / 4
    size = min(0.75, quarter / 6)
    title = f"{battle_map.name}   step {world['steps']}"
    canvas.text(west + quarter / 2, top, f"{alive[:n].sum()} allied", BLUE, size)
    canvas.text(west + 2 * quarter, top, title, INK, size)
    canvas.text(east - quarter / 2, top, f"{alive[n:].sum()} enemy", RED, size)
    return canvas.pixels()


def _bars(canvas: Canvas, unit: Unit, place: Point, health: float, shield: float) -> None:
    share = health / unit.type.health
    bars = [(share, GREEN if share > 0.5 else GOLD if share > 0.25 else RED)]
    if unit.type.shield:
        bars.append((shield / unit.type.shield, _SHIELD))
    left, width = place[0] - unit.type.radius, 2 * unit.type.radius
    for level, (filled, colour) in enumerate(bars):
        bottom = place[1] + unit.type.radius + 0.04 + 0.14 * level
        canvas.box((left, bottom), (left + width, bottom + 0.11), BACKGROUND)
        canvas.box((left, bottom), (left + width * filled, bottom + 0.11), colour)
