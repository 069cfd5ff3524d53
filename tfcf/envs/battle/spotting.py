"""SMACv2's extended partial observability (EPO): who is allowed to see which enemy.

The first ally to have an enemy in sight is its spotter. Each other ally then gets one draw, and
if that fails it cannot see this enemy at any distance, until the spotter dies.
"""

import numpy as np
import tensorflow as tf

from tfcf.envs.battle.roster import NOBODY, of_target
from tfcf.ops.random import uniform

Spotted = dict[str, tf.Tensor]
"""`spotter`, int32 [M, B], an ally or NOBODY; and `may_see`, bool [M, N, B]."""


def nobody_spotted(allies: int, enemies: int, battles: int) -> Spotted:
    return {
        "spotter": tf.fill([enemies, battles], NOBODY),
        "may_see": tf.zeros([enemies, allies, battles], tf.bool),
    }


def spot(
    before: Spotted, in_sight: tf.Tensor, health: tf.Tensor, chance: float, keys: tf.Tensor
) -> Spotted:
    """The entries once the enemies that are `in_sight`, bool [M, N, B], have been spotted."""
    enemies, allies, _ = in_sight.shape
    lots, dice = tf.unstack(tf.transpose(uniform(keys, (2, enemies, allies)), [1, 2, 3, 0]))
    finder = tf.argmax(tf.where(in_sight, lots, 0.0), 1, tf.int32)
    finder = tf.where(tf.reduce_any(in_sight, 1), finder, NOBODY)
    is_finder = tf.equal(finder[:, None], np.arange(allies, dtype=np.int32)[:, None])
    may_see = is_finder | ((finder >= 0)[:, None] & (dice < chance))
    stands = (before["spotter"] >= 0) & (of_target(health, before["spotter"]) > 0)
    return {
        "spotter": tf.where(stands, before["spotter"], finder),
        "may_see": tf.where(stands[:, None], before["may_see"], may_see),
    }
