"""The figures of a map's units as arrays, in the simulator's layout.

Inside the simulator the U = N + M units are on the first axis, allies first, and the B
environments on the last, which is the one that a CPU vectorises. A pair's value is [U, U, B]:
row i is the unit that acts, and column j the one acted on. Times are in ticks.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from tfcf.envs.battle.maps import BattleMap
from tfcf.envs.battle.schema import UnitType

TICKS_PER_SECOND = 16
NOBODY = -1
MAX_ENERGY, STARTING_ENERGY = 200.0, 50.0

Units = dict[str, tf.Tensor]
"""What changes in a battle, each [U, B]. A map has only the entries that its units need.

`x`, `y`, `health` (0 when dead), `cooldown` and `target` (int32, or NOBODY); with shields, `shield`
and `shield_wait`; with healers, `energy` and `patient` (int32, whom it healed in the last tick).
"""


class Roster:
    """Constants of shape [U, 1] for units and [U, U, 1] for pairs."""

    def __init__(self, battle_map: BattleMap) -> None:
        types = [unit.type for unit in battle_map.units]

        def each(figure: Callable[[UnitType], Any], dtype: type = np.float32) -> np.ndarray:
            return np.array([[figure(unit)] for unit in types], dtype)

        self.num_allies, self.size = len(battle_map.allies), len(types)
        self.index = np.arange(self.size, dtype=np.int32)[:, None]
        self.is_ally = self.index < self.num_allies
        self.health = each(lambda unit: unit.health)
        self.shield = each(lambda unit: unit.shield)
        self.armour = each(lambda unit: unit.armour)
        self.radius = each(lambda unit: unit.radius)
        self.range = each(lambda unit: unit.range)
        self.scan = each(lambda unit: unit.scan)
        self.hits = each(lambda unit: unit.hits)
        self.blast = each(lambda unit: unit.blast)
        self.beam_length = each(lambda unit: unit.beam[0] if unit.beam else 0)
        self.beam_width = each(lambda unit: unit.beam[1] if unit.beam else 0)
        self.speed = each(lambda unit: unit.speed / TICKS_PER_SECOND)
        self.cooldown = each(lambda unit: unit.cooldown * TICKS_PER_SECOND)
        self.regeneration = each(lambda unit: unit.regeneration / TICKS_PER_SECOND)
        self.healing = each(lambda unit: unit.heals / TICKS_PER_SECOND)
        self.flies = each(lambda unit: unit.flies, bool)
        self.is_healer = self.healing > 0

        self.hit_damage = np.array(
            [[[i.damage + i.bonus.get(j.tag or "", 0)] for j in types] for i in types], np.float32
        )
        same_side = self.is_ally[:, None] == self.is_ally
        hits_air = each(lambda unit: unit.hits_air, bool)
        self.can_hit = ~same_side & ~self.is_healer[:, None] & (hits_air[:, None] | ~self.flies)
        self.can_heal = same_side & self.is_healer[:, None] & ~self.is_healer & ~self.flies
        self.collides = (self.flies[:, None] == self.flies) & (self.index[:, None] != self.index)

        self.has_shields = bool(self.shield.any())
        self.has_healers = bool(self.is_healer.any())


def of_target(values: tf.Tensor | np.ndarray, target: tf.Tensor) -> tf.Tensor:
    """`values` [U, B] or [U, 1] of the units that int32 `target` [K, B] names -> [K, B].

    NOBODY reads as unit 0.
    """
    index = tf.maximum(target, 0)
    width = values.shape[1]
    if width > 1:
        index = index * width + np.arange(width, dtype=np.int32)
    return tf.gather(tf.reshape(values, [-1]), index)
