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
from tfcf.envs.battle.scenarios import SIGHT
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
        self._sight_range, self._target_range = SIGHT_RANGE, TARGET_RANGE
        if options.use_unit_ranges:
            sight = roster.each(lambda unit: SIGHT[unit.name])
            reach = tf.maximum(roster.range, options.min_attack_range)
            self._sight_range, self._target_range = (
                each[: roster.num_allies, None] for each in (sight, reach)
            )

    def in_sight(self, units: Units) -> tf.Tensor:
        """bool [N, U, B]: the living units within each living ally's sight."""
        _, _, distance, both_alive = self._pairs(units)
        return both_alive & (distance < self._sight_range)

    def in_target_range(self, units: Units) -> tf.Tensor:
        """bool [N, U, B]: the living units that are near enough for each living ally's order."""
        _, _, distance, both_alive = self._pairs(units)
        return both_alive & (distance <= self._target_range)

    def view(
        self, units: Units, last_actions: tf.Tensor, steps: tf.Tensor, may_see: tf.Tensor | None
    ) -> View:
        """`last_actions` is int32 [N, B], `steps` int32 [B], and `may_see` that of `spotting`."""
        roster, n = self._roster, self._roster.num_allies
        alive = units["health"] > 0
        dx, dy, distance, both_alive = self._pairs(units)
        can_move = self._can_move(units) & alive[:n, None]
        can_target = self._can_target(self.in_target_range(units))
        may_target = can_target if self._options.action_mask else self._can_target(both_alive)
        legal = tf.concat([~alive[:n, None], alive[:n, None], can_move, may_target], 1)

        traits = {"health": units["health"] / roster.health}
        if roster.has_shields:
            traits["shield"] = units["shield"] / tf.where(roster.shield > 0, roster.shield, 1.0)
        for kind, unit in enumerate(self._map.pool):
            traits[f"type_{unit.name}"] = _number(tf.equal(units["kind"], kind))
        actions = np.arange(self._layout.num_actions, dtype=np.int32)[:, None]
        action = _number(tf.equal(last_actions[:, None], actions))
        time = _number(steps)[None] / self._map.limit

        in_sight = self.in_sight(units)
        if may_see is not None:
            spotted = in_sight[:, n:] & tf.transpose(may_see, [1, 0, 2])
            in_sight = tf.concat([in_sight[:, :n], spotted], 1)
        visible = _number(in_sight)
        place = {"distance": distance, "dx": dx, "dy": dy}
        planes = {name: visible * (value / self._sight_range) for name, value in place.items()}
        planes |= {name: visible * value for name, value in traits.items()}
        planes |= {"visible": visible, "move": _number(can_move), "time": time}
        planes["attackable"] = visible[:, n:] * _number(can_target[:, : roster.size - n])
        if self._options.obs_own_pos:
            sides = {"x": self._ground.width, "y": self._ground.height}
            planes |= {axis: visible * (units[axis] / side) for axis, side in sides.items()}
        if self._options.obs_last_action:
            planes["action"] = visible[:, :n, None] * action
        if self._options.obs_pathing_grid or self._options.obs_terrain_height:
            planes |= self._surroundings(units)
        observations = self._observations(_Table(planes))

        if self._options.obs_instead_of_state:
            state = tf.reshape(observations, [-1, self._layout.state_size])
        else:
            planes = self._unit_planes(units, traits) | {"action": action, "time": time}
            state = self._state(_Table(planes))
        return View(observations, state, tf.transpose(legal, [2, 0, 1]), tf.transpose(alive[:n]))

    def _pairs(self, units: Units) -> tuple[tf.Tensor, ...]:
        """From each ally to each unit, [N, U, B]: dx, dy, the distance, and whether both live."""
        n, alive = self._roster.num_allies, units["health"] > 0
        dx, dy = (units[axis] - units[axis][:n, None] for axis in "xy")
        return dx, dy, tf.sqrt(dx * dx + dy * dy), alive[:n, None] & alive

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

    def _unit_planes(self, units: Units, traits: dict[str, tf.Tensor]) -> dict[str, tf.Tensor]:
        roster, ground = self._roster, self._ground
        cooldown = units["cooldown"] / roster.cooldown
        if self._layout.healers:
            cooldown = tf.where(roster.is_healer, units["energy"] / MAX_ENERGY, cooldown)
        x, y = units["x"] / ground.width - 0.5, units["y"] / ground.height - 0.5
        alive = tf.sign(units["health"])
        planes = traits | {"cooldown": cooldown, "x": x, "y": y}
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
            if kind == "type" and not self._map.pool:
                # Fixed types need no plane: a bit is the unit's visibility, or the zero row.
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
