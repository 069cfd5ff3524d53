"""Builds SMAC's observations, state and legal actions. Shapes are those of `roster`.

Each feature is computed for all units at once, as a plane. The planes are stacked into one table
with a column for each environment, and a fixed index picks each vector from its rows.
"""

import math

import numpy as np
import tensorflow as tf

from tfcf.envs.battle.ground import Ground
from tfcf.envs.battle.layout import FIRST_TARGET, MOVES, SURROUNDINGS, Block, Layout
from tfcf.envs.battle.maps import BattleMap
from tfcf.envs.battle.options import BattleOptions
from tfcf.envs.battle.roster import MAX_ENERGY, Roster, Units
from tfcf.envs.task import View

SIGHT_RANGE, TARGET_RANGE = 9.0, 6.0


class Sight:
    def __init__(
        self,
        battle_map: BattleMap,
        options: BattleOptions,
        layout: Layout,
        roster: Roster,
        ground: Ground,
    ) -> None:
        self._map, self._options, self._layout = battle_map, options, layout
        self._roster, self._ground = roster, ground
        self._types = layout.ally_types + layout.enemy_types

    def view(self, units: Units, last_actions: tf.Tensor, steps: tf.Tensor) -> View:
        """`last_actions` is int32 [N, B], and `steps` int32 [B]."""
        roster, n = self._roster, self._roster.num_allies
        alive = units["health"] > 0
        dx, dy = (units[axis] - units[axis][:n, None] for axis in "xy")
        distance = tf.sqrt(dx * dx + dy * dy)
        both_alive = alive[:n, None] & alive
        can_move = self._can_move(units) & alive[:n, None]
        can_target = self._can_target(both_alive & (distance <= TARGET_RANGE))
        legal = tf.concat([~alive[:n, None], alive[:n, None], can_move, can_target], 1)

        life = {"health": units["health"] / roster.health}
        if roster.has_shields:
            life["shield"] = units["shield"] / np.where(roster.shield > 0, roster.shield, 1)
        actions = np.arange(self._layout.num_actions, dtype=np.int32)[:, None]
        action = _number(tf.equal(last_actions[:, None], actions))
        time = _number(steps)[None] / self._map.limit

        visible = _number(both_alive & (distance < SIGHT_RANGE))
        place = {"distance": distance, "dx": dx, "dy": dy}
        planes = {name: visible * (value / SIGHT_RANGE) for name, value in place.items()}
        planes |= {name: visible * value for name, value in life.items()}
        planes |= {"visible": visible, "move": _number(can_move), "time": time}
        planes["attackable"] = visible[:, n:] * _number(can_target[:, : roster.size - n])
        if self._options.obs_last_action:
            planes["action"] = visible[:, :n, None] * action
        if self._options.obs_pathing_grid or self._options.obs_terrain_height:
            planes |= self._surroundings(units)
        observations = self._observations(_Table(planes))

        if self._options.obs_instead_of_state:
            state = tf.reshape(observations, [-1, self._layout.state_size])
        else:
            planes = self._unit_planes(units, life) | {"action": action, "time": time}
            state = self._state(_Table(planes))
        return View(observations, state, tf.transpose(legal, [2, 0, 1]), tf.transpose(alive[:n]))

    def _can_move(self, units: Units) -> tf.Tensor:
        """bool [N, 4, B]."""
        n = self._roster.num_allies
        ahead = np.array(list(MOVES.values()), np.float32) * self._options.move_amount / 2
        x, y = units["x"][:n, None] + ahead[:, :1], units["y"][:n, None] + ahead[:, 1:]
        return self._ground.is_walkable(x, y)

    def _can_target(self, near: tf.Tensor) -> tf.Tensor:
        """bool [N, U, B] -> [N, A - 6, B]: enemies in reach, or for a healer allies."""
        roster, n = self._roster, self._roster.num_allies
        if not self._layout.healers:
            return near[:, n:]
        width = self._layout.num_actions - FIRST_TARGET
        enemies, allies = (
            tf.pad(part, [[0, 0], [0, width - part.shape[1]], [0, 0]])
            for part in (near[:, n:], (near & ~roster.is_healer)[:, : min(n, width)])
        )
        return tf.where(roster.is_healer[:n, None], allies, enemies)

    def _surroundings(self, units: Units) -> dict[str, tf.Tensor]:
        """[N, 9, B] each. The ground is flat, and a point off the map reads 1, as in SMAC."""
        n = self._roster.num_allies
        offsets = np.array(SURROUNDINGS, np.float32) * self._options.move_amount
        x = tf.floor(units["x"][:n, None]) + offsets[:, :1]
        y = tf.floor(units["y"][:n, None]) + offsets[:, 1:]
        alive, off_map = units["health"][:n, None] > 0, ~self._ground.contains(x, y)
        return {
            "pathing": _number(alive & (off_map | self._ground.is_walkable(x, y))),
            "height": _number(alive & off_map),
        }

    def _unit_planes(self, units: Units, life: dict[str, tf.Tensor]) -> dict[str, tf.Tensor]:
        roster, ground = self._roster, self._ground
        cooldown = units["cooldown"] / roster.cooldown
        if self._layout.healers:
            cooldown = tf.where(roster.is_healer, units["energy"] / MAX_ENERGY, cooldown)
        x, y = units["x"] / ground.width - 0.5, units["y"] / ground.height - 0.5
        alive = tf.sign(units["health"])
        planes = life | {"cooldown": cooldown, "x": x, "y": y}
        return {name: alive * value for name, value in planes.items()} | {"visible": alive}

    def _observations(self, table: "_Table") -> tf.Tensor:
        n, blocks = self._roster.num_allies, self._layout.observation
        enemies = np.arange(n, self._roster.size)
        index = np.zeros((n, self._layout.observation_size), np.int32)
        for agent, vector in enumerate(index):
            rows = {name: value[agent] for name, value in table.rows.items() if value.ndim > 1}
            for place, feature in enumerate(blocks["move"].features):
                kind, _, number = feature.partition("_")
                vector[place] = rows[kind][int(number)] if number else rows["move"][place]
            rows["attackable"] = np.pad(rows["attackable"], (n, 0))
            self._fill(vector, blocks["enemies"], enemies, rows)
            self._fill(vector, blocks["allies"], np.delete(np.arange(n), agent), rows)
            self._fill(vector, blocks["own"], np.array([agent]), rows)
            vector[blocks["time"].indices()] = table.rows["time"]
        return table.pick(index)

    def _state(self, table: "_Table") -> tf.Tensor:
        n, blocks = self._roster.num_allies, self._layout.state
        index = np.zeros(self._layout.state_size, np.int32)
        self._fill(index, blocks["allies"], np.arange(n), table.rows)
        self._fill(index, blocks["enemies"], np.arange(n, self._roster.size), table.rows)
        self._fill(index, blocks["last_actions"], np.arange(n), table.rows)
        index[blocks["time"].indices()] = table.rows["time"]
        return table.pick(index)

    def _fill(
        self, index: np.ndarray, block: Block, members: np.ndarray, rows: dict[str, np.ndarray]
    ) -> None:
        """Points the entries of `index` in `block` at the table rows of the units `members`."""
        for feature in block.features:
            kind, _, detail = feature.partition("_")
            if kind == "type":
                source = rows["visible"][members] * [self._types[j] == detail for j in members]
            elif kind == "action":
                source = rows["action"][members, int(detail)]
            else:
                source = rows[feature][members]
            index[block.column(feature)] = source


class _Table:
    """Planes [..., B] stacked into [rows, B]. Row 0 is all zero."""

    def __init__(self, planes: dict[str, tf.Tensor]) -> None:
        self.rows: dict[str, np.ndarray] = {}
        parts, start = [tf.zeros_like(planes["time"])], 1
        for name, plane in planes.items():
            *shape, batch = plane.shape
            size = math.prod(shape)
            self.rows[name] = np.arange(start, start + size).reshape(shape)
            parts.append(tf.reshape(plane, [size, batch]))
            start += size
        self._values = tf.concat(parts, 0)

    def pick(self, index: np.ndarray) -> tf.Tensor:
        """Row numbers [...] -> [B, ...]."""
        values = tf.transpose(tf.gather(self._values, index.ravel()))
        return tf.reshape(values, [-1, *index.shape])


def _number(values: tf.Tensor) -> tf.Tensor:
    return tf.cast(values, tf.float32)
