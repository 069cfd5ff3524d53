"""A SMAC battle as a tensor task. Shapes are those of `roster`."""

from collections.abc import Sequence

import numpy as np
import tensorflow as tf

from tfcf.envs.battle import combat, drawing, enemy, movement, spotting, starts
from tfcf.envs.battle.ground import Ground
from tfcf.envs.battle.layout import FIRST_MOVE, FIRST_TARGET, MOVES, Layout
from tfcf.envs.battle.maps import BattleMap
from tfcf.envs.battle.options import BattleOptions
from tfcf.envs.battle.roster import NOBODY, STARTING_ENERGY, Roster, Units, of_target
from tfcf.envs.battle.scoring import SCORINGS, SmacScoring, require_scalable_rewards
from tfcf.envs.battle.sight import Sight
from tfcf.envs.task import Outcome, Task, View
from tfcf.ops.random import fold, uniform
from tfcf.spec import AgentSpec, EnvSpec

World = dict[str, tf.Tensor]
"""The entries of `Units` as [B, U], with int32 `last_actions` [B, N] and `steps` [B].

Under EPO it also has those of `Spotted`, transposed.
"""

_LANES = 16
_SPOTTED = ("spotter", "may_see")
_SPOTTING_STREAM = 100


class Battle(Task):
    """A map or a SMACv2 scenario. A scenario draws its starts, whatever `start` says."""

    def __init__(self, battle_map: BattleMap, options: BattleOptions, start: str = "fixed") -> None:
        require_scalable_rewards(battle_map, options)
        self.map, self.options, self.start = battle_map, options, start
        self.layout = layout = Layout(battle_map, options)
        self._ground = Ground(battle_map.walkable)
        self.spec = EnvSpec(
            agents=tuple(
                AgentSpec(f"agent_{i}", layout.observation_size, (layout.num_actions,))
                for i in range(len(battle_map.allies))
            ),
            state_size=layout.state_size,
            masked=True,
            has_wins=True,
            episode_limit=battle_map.limit,
            note="This is tfcf's own battle simulator: its scores are not StarCraft II scores.",
            entities=layout.entities,
        )

    def reset(self, keys: tf.Tensor) -> World:
        if self.map.pool:
            units = starts.drawn(self.map, keys)
        elif self.start == "varied":
            units = starts.varied(self.map, self._ground, keys)
        else:
            units = starts.fixed(self.map)
        roster, battles = self._roster(units), keys.shape[0]
        units |= {"health": roster.health, "cooldown": 0.0, "target": NOBODY}
        if roster.has_shields:
            units |= {"shield": roster.shield, "shield_wait": 0.0}
        if roster.has_healers:
            units |= {"energy": STARTING_ENERGY, "patient": NOBODY}
        units = {name: tf.broadcast_to(x, [roster.size, battles]) for name, x in units.items()}
        unseen = spotting.nobody_spotted(roster.num_allies, len(self.map.enemies), battles)
        return _transposed(units | self._spot(units, unseen, keys)) | {
            "last_actions": tf.fill([battles, roster.num_allies], NOBODY),
            "steps": tf.zeros([battles], tf.int32),
        }

    def step(self, world: World, actions: tf.Tensor, keys: tf.Tensor) -> tuple[World, Outcome]:
        before, spotted = _parts(world)
        roster = self._roster(before)
        scoring = self._scoring(roster)
        target, goal = self._orders(roster, before, tf.transpose(actions))
        # The root keeps the order. XLA stores it, where it would hash again for each pair of units.
        turn = tf.sqrt(tf.transpose(uniform(keys, [roster.size])))
        after = self._ticks(scoring.begin(before) | {"target": target}, goal, turn)
        steps = world["steps"] + 1
        outcome = scoring.outcome(before, after, steps)
        units = {name: after[name] for name in before}
        world = _transposed(units | self._spot(units, spotted, keys))
        return world | {"last_actions": tf.convert_to_tensor(actions), "steps": steps}, outcome

    def observe(self, world: World) -> View:
        units, spotted = _parts(world)
        last_actions = tf.transpose(world["last_actions"])
        return self._sight(units).view(units, last_actions, world["steps"], spotted.get("may_see"))

    def render(self, world: dict[str, np.ndarray]) -> np.ndarray:
        return drawing.draw(self.map, world)

    # These three follow the units' types, which a scenario draws anew for each episode.

    def _roster(self, units: Units) -> Roster:
        return Roster(self.map, units.get("kind"))

    def _sight(self, units: Units) -> Sight:
        return Sight(self.map, self.options, self.layout, self._roster(units), self._ground)

    def _scoring(self, roster: Roster) -> SmacScoring:
        return SCORINGS[self.options.scoring](self.map, self.options, roster)

    def _spot(self, units: Units, before: spotting.Spotted, keys: tf.Tensor) -> spotting.Spotted:
        chance, n = self.options.prob_obs_enemy, len(self.map.allies)
        if chance == 1:
            return {}
        in_sight = tf.transpose(self._sight(units).in_sight(units)[:, n:], [1, 0, 2])
        keys = fold(keys, _SPOTTING_STREAM)
        return spotting.spot(before, in_sight, units["health"], chance, keys)

    def _orders(
        self, roster: Roster, units: Units, actions: tf.Tensor
    ) -> tuple[tf.Tensor, list[tf.Tensor]]:
        """Actions [N, B] -> each unit's target, and the x and y it heads for if it has none."""
        n = roster.num_allies
        first = tf.where(roster.is_healer[:n], 0, n)
        target = tf.minimum(actions - FIRST_TARGET + first, roster.size - 1)
        if not self.options.action_mask:
            # An order beyond range is never sent, so the unit goes on with its last target.
            near = self._sight(units).in_target_range(units)
            is_sent = tf.reduce_any(near & tf.equal(target[:, None], roster.index), 1)
            last = units["target"][:n]
            last = tf.where(of_target(units["health"], last) > 0, last, NOBODY)
            target = tf.where(is_sent, target, last)
        target = tf.where(actions >= FIRST_TARGET, target, NOBODY)
        offsets = np.zeros((FIRST_TARGET + 1, 2), np.float32)
        offsets[FIRST_MOVE:FIRST_TARGET] = np.array(list(MOVES.values())) * self.options.move_amount
        move = tf.clip_by_value(actions, 0, FIRST_TARGET)
        goal = []
        for axis, offset, point in zip("xy", offsets.T, self._attack_point(units), strict=True):
            march = tf.broadcast_to(point, units[axis][n:].shape)
            goal.append(tf.concat([units[axis][:n] + tf.gather(offset, move), march], 0))
        return tf.concat([target, units["target"][n:]], 0), goal

    def _attack_point(self, units: Units) -> Sequence[tf.Tensor | float]:
        """Where an enemy without a target goes. A hunting one goes to the living allies' middle."""
        if not self.map.pool:
            return self.map.attack_point
        n = len(self.map.allies)
        alive = tf.sign(units["health"][:n])
        shares = tf.math.divide_no_nan(alive, tf.reduce_sum(alive, 0))
        return [tf.reduce_sum(shares * units[axis][:n], 0) for axis in "xy"]

    def _ticks(self, units: Units, goal: list[tf.Tensor], turn: tf.Tensor) -> Units:
        """The units after one step's ticks."""
        battles = turn.shape[1]
        if _LANES // 2 <= battles < _LANES:
            # On a CPU, XLA vectorises no narrower loop, so it is faster to play some twice.
            wide = tf.nest.map_structure(
                lambda x: tf.concat([x, x[..., : _LANES - battles]], -1), (units, goal, turn)
            )
            return {name: x[..., :battles] for name, x in self._ticks(*wide).items()}
        roster = self._roster(units)
        return tf.while_loop(
            lambda tick, _: tick < self.options.step_mul,
            lambda tick, units: (tick + 1, self._tick(roster, units, goal, turn)),
            (0, units),
        )[1]

    def _tick(self, roster: Roster, units: Units, goal: list[tf.Tensor], turn: tf.Tensor) -> Units:
        target = enemy.choose_targets(roster, units, hunts=bool(self.map.pool))
        dx, dy = (
            tf.where(target >= 0, of_target(units[axis], target), point) - units[axis]
            for axis, point in zip("xy", goal, strict=True)
        )
        alive = units["health"] > 0
        reach = roster.range + roster.radius + of_target(roster.radius, target)
        in_range = alive & (target >= 0) & (dx * dx + dy * dy <= reach * reach)
        if roster.has_fliers:
            able = roster.can_hit | roster.can_heal
            in_range &= tf.reduce_any(able & tf.equal(target[:, None], roster.index), 1)

        speed = tf.where(alive & ~in_range, enemy.marching_speed(roster, units, target), 0.0)
        stride = movement.avoid_bodies(roster, units, *movement.towards(dx, dy, speed))
        x, y = self._ground.slide(roster, units["x"], units["y"], *stride)

        units = combat.recover(roster, units | {"target": target})
        if roster.has_healers:
            units = combat.heal(roster, units, in_range)
        scoring = self._scoring(roster)
        fought = scoring.count_shots(units, combat.fight(roster, units, in_range, turn))
        if roster.has_healers and scoring.heals_the_fallen:
            fought = combat.revive(roster, units, fought, turn)
        return fought | {"x": x, "y": y}


def _parts(world: World) -> tuple[Units, spotting.Spotted]:
    units = _transposed({k: v for k, v in world.items() if k not in ("last_actions", "steps")})
    spotted = {name: units.pop(name) for name in _SPOTTED if name in units}
    return units, spotted


def _transposed(entries: dict[str, tf.Tensor]) -> dict[str, tf.Tensor]:
    return {name: tf.transpose(values) for name, values in entries.items()}
