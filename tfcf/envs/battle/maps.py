"""Loads a built-in map or a map file, and places its armies."""

import functools
import math
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from tfcf.config.reading import read_yaml
from tfcf.config.validation import did_you_mean, validate
from tfcf.envs.battle.scenarios import LIMIT, RACES, SCENARIOS, SIDE
from tfcf.envs.battle.schema import MAX_ARMY, Group, MapFile, Point, UnitType
from tfcf.errors import UsageError

_BODY_GAP = 0.05
_MAX_TERRAIN_SIDE = 256


@dataclass(frozen=True)
class Unit:
    """A unit at its starting point."""

    name: str
    type: UnitType
    x: float
    y: float


@dataclass(frozen=True, eq=False)
class BattleMap:
    """A map, ready to play.

    Attributes:
        allies: In SMAC's order: by type, then x, then y.
        enemies: In the order that the map lists them.
        walkable: bool [height, width], indexed by y and then x.
        ally_type_order, enemy_type_order: The type one-hots. Empty if neither army is mixed.
        pool: In a SMACv2 scenario, the units from which each episode draws both armies. `allies`
            and `enemies` then only count the places, and the enemy hunts.
    """

    name: str
    limit: int
    allies: tuple[Unit, ...]
    enemies: tuple[Unit, ...]
    attack_point: Point
    walkable: np.ndarray
    ally_type_order: tuple[str, ...]
    enemy_type_order: tuple[str, ...]
    pool: tuple[Unit, ...] = ()

    @property
    def units(self) -> tuple[Unit, ...]:
        return self.allies + self.enemies


def map_names() -> list[str]:
    return list(_shipped("maps"))


def load_map(name_or_path: str | Path) -> BattleMap:
    """A built-in map or scenario by its name in any case, or a `.yaml` or `.yml` file's map."""
    path = Path(name_or_path).expanduser()
    if path.suffix.lower() in (".yaml", ".yml"):
        return _build(path.stem, read_yaml(path), str(path))
    if (name := str(name_or_path).lower()) in SCENARIOS:
        return _scenario(name)
    names = {name.lower(): name for name in map_names()}
    if name not in names:
        problem = _unknown("map", str(name_or_path), [*map_names(), *SCENARIOS])
        raise UsageError(f"env.map: {problem} A map file's name ends in .yaml.")
    return _build(names[name], _shipped("maps")[names[name]], f"map {names[name]}")


@functools.cache
def _shipped(name: str) -> Any:
    return read_yaml(Path(__file__).with_name(f"{name}.yaml"))


def _unknown(kind: str, name: str, known: Collection[str]) -> str:
    hint = did_you_mean(name, known)
    return f"there is no {kind} {name!r}.{hint} The choices are {', '.join(known)}."


def _scenario(name: str) -> BattleMap:
    race, allies, enemies = SCENARIOS[name]
    order, middle, open_ground = RACES[race], (SIDE / 2, SIDE / 2), np.ones((SIDE, SIDE), bool)
    pool = tuple(Unit(kind, UnitType(**_shipped("units")[kind]), *middle) for kind in order)
    place = pool[:1]
    return BattleMap(
        name, LIMIT, place * allies, place * enemies, middle, open_ground, order, order, pool
    )


def _build(name: str, data: object, source: str) -> BattleMap:
    file = validate(MapFile, data, source)
    types = {key: UnitType(**value) for key, value in _shipped("units").items()} | file.unit_types
    walkable = _terrain(file.terrain, source)
    allies = _army(file.allies, types, walkable, 1, f"{source}: allies")
    enemies = _army(file.enemies, types, walkable, -1, f"{source}: enemies")
    allies.sort(key=lambda unit: (unit.name, round(unit.x, 6), round(unit.y, 6)))

    tags = sorted({unit_type.tag for unit_type in types.values() if unit_type.tag})
    for type_name, unit_type in file.unit_types.items():
        for tag in unit_type.bonus.keys() - tags:
            raise UsageError(f"{source}: unit_types.{type_name}: {_unknown('tag', tag, tags)}")

    attack_point = file.attack_point or file.allies[0].at
    if not _on_map(walkable, *attack_point):
        raise UsageError(f"{source}: attack_point {list(attack_point)} is off the map.")

    mixed = any(len({unit.name for unit in army}) > 1 for army in (allies, enemies))
    order = tuple(sorted({unit.name for unit in allies + enemies})) if mixed else ()
    enemy_order = order if file.enemy_type_order is None else tuple(file.enemy_type_order)
    if tuple(sorted(enemy_order)) != order:
        raise UsageError(f"{source}: enemy_type_order must be a reordering of {list(order)}.")
    return BattleMap(
        name, file.limit, tuple(allies), tuple(enemies), attack_point, walkable, order, enemy_order
    )


def _terrain(text: str, source: str) -> np.ndarray:
    if not set(text) & set(".#"):
        if text not in _shipped("terrain"):
            raise UsageError(f"{source}: {_unknown('terrain', text, _shipped('terrain'))}")
        text = _shipped("terrain")[text]
    rows = text.split()
    for number, row in enumerate(rows, 1):
        if set(row) - set(".#") or len(row) != len(rows[0]):
            raise UsageError(
                f"{source}: terrain line {number} is {row!r}. Each line must be as long as the "
                "first, and hold only '.' and '#'."
            )
    if max(len(rows), len(rows[0])) > _MAX_TERRAIN_SIDE:
        raise UsageError(f"{source}: terrain has over {_MAX_TERRAIN_SIDE} cells on a side.")
    return np.array([[cell == "." for cell in row] for row in reversed(rows)])


def _on_map(walkable: np.ndarray, x: float, y: float) -> bool:
    return 0 <= x < walkable.shape[1] and 0 <= y < walkable.shape[0]


def _army(
    groups: list[Group], types: dict[str, UnitType], walkable: np.ndarray, facing: int, source: str
) -> list[Unit]:
    for name in (name for group in groups for name in group.units if name not in types):
        raise UsageError(f"{source}: {_unknown('unit', name, types)}")
    size = sum(sum(group.units.values()) for group in groups)
    if size > MAX_ARMY:
        raise UsageError(f"{source}: {size} units, but a side can have at most {MAX_ARMY}.")
    army = [unit for group in groups for unit in _place(group, types, facing)]
    if all(unit.type.heals for unit in army):
        raise UsageError(f"{source}: healers alone have already lost. Add a unit that can fight.")
    for unit in army:
        if not _on_map(walkable, unit.x, unit.y) or not walkable[int(unit.y), int(unit.x)]:
            raise UsageError(
                f"{source}: a {unit.name} would start at ({unit.x:.2f}, {unit.y:.2f}), which is "
                "not walkable. Move its group, or change the terrain."
            )
    return army


def _place(group: Group, types: dict[str, UnitType], facing: int) -> list[Unit]:
    """Fills a square block row by row: from the south-west if `facing` is 1, else north-east."""
    names = [name for name, count in group.units.items() for _ in range(count)]
    side = math.ceil(math.sqrt(len(names)))
    spots = []
    width = top = 0.0
    for first in range(0, len(names), side):
        radii = [types[name].radius for name in names[first : first + side]]
        right = 0.0
        for radius in radii:
            spots.append((right + radius, top + max(radii)))
            right += 2 * radius + _BODY_GAP
        width = max(width, right)
        top += 2 * max(radii) + _BODY_GAP
    centre = np.array([width - _BODY_GAP, top - _BODY_GAP]) / 2
    points = np.array(group.at) + facing * (np.array(spots) - centre)
    return [Unit(name, types[name], *xy) for name, xy in zip(names, points.tolist(), strict=True)]
