"""A battle's reward and ending, by SMAC's rules or SMAClite's. Shapes are those of `roster`."""

import tensorflow as tf

from tfcf.envs.battle.combat import fired
from tfcf.envs.battle.maps import BattleMap
from tfcf.envs.battle.options import BattleOptions
from tfcf.envs.battle.roster import Roster, Units
from tfcf.envs.task import Outcome
from tfcf.errors import UsageError


class SmacScoring:
    """Pays for the net change over a step. A side with only healers left has lost."""

    heals_the_fallen = False

    def __init__(self, battle_map: BattleMap, options: BattleOptions, roster: Roster) -> None:
        self._limit, self._options, self._roster = battle_map.limit, options, roster
        self._scale = _reward_scale(battle_map, options)

    def begin(self, units: Units) -> Units:
        """The units at the start of a step, with any entry that `count_shots` adds to."""
        return units

    def count_shots(self, before: Units, after: Units) -> Units:
        """The units `after` one tick's shots."""
        return after

    def outcome(self, before: Units, after: Units, steps: tf.Tensor) -> Outcome:
        options, n = self._options, self._roster.num_allies
        terminated, won, lost = self._ending(after["health"] > 0)
        if options.reward_sparse:
            reward = tf.where(won, 1.0, tf.where(lost, -1.0, 0.0))
        else:
            fall = self._fall(before, after)
            reward = tf.reduce_sum(fall[n:], 0)
            if options.reward_only_positive:
                reward = tf.abs(reward)
            else:
                reward -= options.reward_negative_scale * tf.reduce_sum(fall[:n], 0)
            reward += options.reward_win * tf.cast(won, tf.float32)
            reward += options.reward_defeat * tf.cast(lost, tf.float32)
        rewards = tf.broadcast_to((reward * self._scale)[:, None], [steps.shape[0], n])
        return Outcome(rewards, terminated, ~terminated & (steps >= self._limit), won)

    def _ending(self, alive: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
        """bool [U, B] -> whether the battle is over, won and lost, each [B]."""
        is_healer = self._roster.is_healer
        allies, enemies = self._sides(alive & ~is_healer)
        # Mutual destruction is a draw, but SMAC's test for a lone allied healer comes first.
        lost = ~allies if (is_healer & self._roster.is_ally).any() else ~allies & enemies
        return ~(allies & enemies), allies & ~enemies, lost

    def _sides(self, counts: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        n = self._roster.num_allies
        return tf.reduce_any(counts[:n], 0), tf.reduce_any(counts[n:], 0)

    def _fall(self, before: Units, after: Units) -> tf.Tensor:
        """[U, B]: what each unit lost in a step."""
        return self._worth(before) - self._worth(after)

    def _worth(self, units: Units) -> tf.Tensor:
        """[U, B]: the reward that is still to be had from each unit."""
        life = units["health"] + units["shield"] if "shield" in units else units["health"]
        return tf.where(units["health"] > 0, life + self._options.reward_death_value, 0.0)


class SmacliteScoring(SmacScoring):
    """Pays for every hit, whatever is regained. The allies win once no enemy is left.

    A kill that a healer undoes in the same tick is paid for too.
    """

    heals_the_fallen = True

    def begin(self, units: Units) -> Units:
        return units | {"harm": tf.zeros_like(units["health"])}

    def count_shots(self, before: Units, after: Units) -> Units:
        harm = before["harm"] + self._worth(before) - self._worth(after)
        if self._roster.blast.any():
            # A unit that blows itself up is nobody's kill.
            exploded = (self._roster.blast > 0) & fired(before, after)
            harm -= tf.cast(exploded, tf.float32) * self._options.reward_death_value
        return after | {"harm": harm}

    def _ending(self, alive: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
        allies, enemies = self._sides(alive)
        return ~(allies & enemies), ~enemies, enemies & ~allies

    def _fall(self, before: Units, after: Units) -> tf.Tensor:
        return after["harm"]


SCORINGS: dict[str, type[SmacScoring]] = {"smac": SmacScoring, "smaclite": SmacliteScoring}


def _reward_scale(battle_map: BattleMap, options: BattleOptions) -> float:
    if not options.reward_scale:
        return 1.0
    total = options.reward_win + sum(
        unit.type.health + unit.type.shield + options.reward_death_value
        for unit in battle_map.enemies
    )
    if total <= 0:
        raise UsageError(
            f"env.kwargs: with this reward_win and reward_death_value a win is worth {total:g}, "
            "so rewards cannot be scaled by it. Set reward_scale to false."
        )
    return options.reward_scale_rate / total
