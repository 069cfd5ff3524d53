"""The figures of a map's units as arrays, in the simulator's layout.

Inside the simulator the U = N + M units are on the first axis, allies first, and the B
environments on the last, which is the one that a CPU vectorises. A pair's value is [U, U, B]:
row i is the unit that acts, and column j the one acted on. Times are in ticks.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tfcf.envs.battle.maps import BattleMap, Unit

TICKS_PER_SECOND = 16
NOBODY = -1
MAX_ENERGY, STARTING_ENERGY = 200.0, 50.0

Units = dict[str, tf.Tensor]
"""What changes in a battle, each [U, B]. A map has only the entries that its units need.

`x`, `y`, `health` (0 when dead), `cooldown` and `target` (int32, or NOBODY); with shields, `shield`
and `shield_wait`; with healers, `energy` and `patient` (int32, whom it healed in the last tick);
where teams are drawn, `kind` (int32, the unit's place in the map's `pool`).
"""


class Roster:
    """Figures of shape [U, 1] for units and [U, U, 1] for pairs.

    Where teams are drawn, they are those of the int32 `kinds` [U, B], and end in B instead.

    Attributes:
        may_heal: bool [U, 1], always a constant: who is a healer, or could be drawn as one.
        has_shields, has_healers, ...: Whether any episode can need that rule.
    """

    def __init__(self, battle_map: BattleMap, kinds: tf.Tensor | None = None) -> None:
        self._choices, self._kinds = battle_map.pool or battle_map.units, kinds
        each, types = self.each, [unit.type for unit in self._choices]
        self.num_allies, self.size = len(battle_map.allies), len(battle_map.units)
        self.index = np.arange(self.size, dtype=np.int32)[:, None]
        self.is_ally = self.index < self.num_allies
        self.health = each(lambda unit: unit.type.health)
        self.shield = each(lambda unit: unit.type.shield)
        self.armour = each(lambda unit: unit.type.armour)
        self.radius = each(lambda unit: unit.type.radius)
        self.range = each(lambda unit: unit.type.range)
        self.scan = each(lambda unit: unit.type.scan)
        self.hits = each(lambda unit: unit.type.hits)
        self.blast = each(lambda unit: unit.type.blast)
        self.beam_length = each(lambda unit: unit.type.beam[0] if unit.type.beam else 0)
        self.beam_width = each(lambda unit: unit.type.beam[1] if unit.type.beam else 0)
        self.speed = each(lambda unit: unit.type.speed / TICKS_PER_SECOND)
        self.cooldown = each(lambda unit: unit.type.cooldown * TICKS_PER_SECOND)
        self.regeneration = each(lambda unit: unit.type.regeneration / TICKS_PER_SECOND)
        self.healing = each(lambda unit: unit.type.heals / TICKS_PER_SECOND)
        self.flies = each(lambda unit: unit.type.flies, bool)
        self.is_healer = self.healing > 0

        self.hit_damage = self._each_pair(
            lambda i, j: i.type.damage + i.type.bonus.get(j.type.tag or "", 0)
        )
        same_side = self.is_ally[:, None] == self.is_ally
        hits_air = each(lambda unit: unit.type.hits_air, bool)
        self.can_hit = ~same_side & ~self.is_healer[:, None] & (hits_air[:, None] | ~self.flies)
        self.can_heal = same_side & self.is_healer[:, None] & ~self.is_healer & ~self.flies
        self.collides = ~(self.flies[:, None] ^ self.flies) & (self.index[:, None] != self.index)
        radii = self.radius[:, None] + self.radius
        self.contact = tf.where(self.collides, radii, 0.0)

        self.has_shields = any(unit.shield for unit in types)
        self.has_healers = any(unit.heals for unit in types)
        self.has_fliers = any(unit.flies for unit in types)
        self.has_blasts = any(unit.blast for unit in types)
        self.has_beams = any(unit.beam for unit in types)
        self.has_regeneration = any(unit.regeneration for unit in types)
        self.may_heal = (
            self.is_healer if kinds is None else np.full_like(self.is_ally, self.has_healers)
        )

    def each(self, figure: Callable[[Unit], Any], dtype: type = np.float32) -> Any:
        """One figure of every unit, [U, 1] or [U, B]."""
        values: np.ndarray = np.array([figure(unit) for unit in self._choices], dtype)
        if self._kinds is None:
            return values[:, None]
        if (values == values[0]).all():
            return np.full((self.size, 1), values[0])
        return _choose(self._kinds, list(values))

    def _each_pair(self, figure: Callable[[Unit, Unit], float]) -> Any:
        table = np.array([[figure(i, j) for j in self._choices] for i in self._choices], np.float32)
        if self._kinds is None:
            return table[..., None]
        return _choose(self._kinds[:, None], [_choose(self._kinds, list(row)) for row in table])


def _choose(kinds: tf.Tensor, options: Sequence[Any]) -> tf.Tensor:
    """`options[kind]` for each of `kinds`. With so few options, this is faster than a gather."""
    chosen = options[0]
    for kind, option in enumerate(options[1:], 1):
        chosen = tf.where(tf.equal(kinds, kind), option, chosen)
    return chosen


def of_target(values: tf.Tensor | np.ndarray, target: tf.Tensor) -> tf.Tensor:
    """`values` [U, B] or [U, 1] of the units that int32 `target` [K, B] names -> [K, B].

    NOBODY reads as unit 0.
    """
    index = tf.maximum(target, 0)
    width = values.shape[1]
    if width > 1:
        index = index * width + np.arange(width, dtype=np.int32)
    return tf.gather(tf.reshape(values, [-1]), index)
