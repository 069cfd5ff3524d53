"""A SMAC battle as a tensor task. Shapes are those of `roster`."""

import numpy as np
import tensorflow as tf

from tfcf.envs.battle import combat, drawing, enemy, movement
from tfcf.envs.battle.ground import Ground
from tfcf.envs.battle.layout import FIRST_MOVE, FIRST_TARGET, MOVES, Layout
from tfcf.envs.battle.maps import BattleMap
from tfcf.envs.battle.options import BattleOptions
from tfcf.envs.battle.roster import NOBODY, STARTING_ENERGY, Roster, Units, of_target
from tfcf.envs.battle.scoring import SCORINGS
from tfcf.envs.battle.sight import Sight
from tfcf.envs.task import Outcome, Task, View
from tfcf.ops.random import uniform
from tfcf.spec import AgentSpec, EnvSpec

World = dict[str, tf.Tensor]
"""The entries of `Units` as [B, U], with int32 `last_actions` [B, N] and `steps` [B]."""

_LANES = 16


class Battle(Task):
    def __init__(self, battle_map: BattleMap, options: BattleOptions) -> None:
        self.map, self.options = battle_map, options
        self.layout = layout = Layout(battle_map, options)
        self._roster = Roster(battle_map)
        self._ground = Ground(battle_map.walkable, self._roster)
        self._sight = Sight(battle_map, options, layout, self._roster, self._ground)
        self._scoring = SCORINGS[options.scoring](battle_map, options, self._roster)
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
        )

    def reset(self, keys: tf.Tensor) -> World:
        roster = self._roster
        zeros, nobody = np.zeros(roster.size, np.float32), np.full(roster.size, NOBODY, np.int32)
        start = {
            "x": np.array([unit.x for unit in self.map.units], np.float32),
            "y": np.array([unit.y for unit in self.map.units], np.float32),
            "health": roster.health[:, 0],
            "cooldown": zeros,
            "target": nobody,
            "last_actions": nobody[: roster.num_allies],
            "steps": np.zeros((), np.int32),
        }
        if roster.has_shields:
            start |= {"shield": roster.shield[:, 0], "shield_wait": zeros}
        if roster.has_healers:
            start |= {"energy": zeros + STARTING_ENERGY, "patient": nobody}
        return {
            name: tf.broadcast_to(value, [keys.shape[0], *value.shape])
            for name, value in start.items()
        }

    def step(self, world: World, actions: tf.Tensor, keys: tf.Tensor) -> tuple[World, Outcome]:
        before = _units(world)
        target, goal = self._orders(before, tf.transpose(actions))
        # The root keeps the order. XLA stores it, where it would hash again for each pair of units.
        turn = tf.sqrt(tf.transpose(uniform(keys, [self._roster.size])))
        after = self._ticks(self._scoring.begin(before) | {"target": target}, goal, turn)
        steps = world["steps"] + 1
        outcome = self._scoring.outcome(before, after, steps)
        world = {name: tf.transpose(after[name]) for name in before}
        world |= {"last_actions": tf.convert_to_tensor(actions), "steps": steps}
        return world, outcome

    def observe(self, world: World) -> View:
        return self._sight.view(_units(world), tf.transpose(world["last_actions"]), world["steps"])

    def render(self, world: dict[str, np.ndarray]) -> np.ndarray:
        return drawing.draw(self.map, world)

    def _orders(self, units: Units, actions: tf.Tensor) -> tuple[tf.Tensor, list[tf.Tensor]]:
        """Actions [N, B] -> each unit's target, and the x and y it heads for if it has none."""
        roster, n = self._roster, self._roster.num_allies
        first = np.where(roster.is_healer[:n], 0, n).astype(np.int32)
        target = tf.minimum(actions - FIRST_TARGET + first, roster.size - 1)
        target = tf.where(actions >= FIRST_TARGET, target, NOBODY)
        offsets = np.zeros((FIRST_TARGET + 1, 2), np.float32)
        offsets[FIRST_MOVE:FIRST_TARGET] = np.array(list(MOVES.values())) * self.options.move_amount
        move = tf.clip_by_value(actions, 0, FIRST_TARGET)
        goal = []
        for axis, offset, point in zip("xy", offsets.T, self.map.attack_point, strict=True):
            march = tf.fill(units[axis][n:].shape, point)
            goal.append(tf.concat([units[axis][:n] + tf.gather(offset, move), march], 0))
        return tf.concat([target, units["target"][n:]], 0), goal

    def _ticks(self, units: Units, goal: list[tf.Tensor], turn: tf.Tensor) -> Units:
        """The units after one step's ticks."""
        battles = turn.shape[1]
        if _LANES // 2 <= battles < _LANES:
            # On a CPU, XLA vectorises no narrower loop, so it is faster to play some twice.
            wide = tf.nest.map_structure(
                lambda x: tf.concat([x, x[..., : _LANES - battles]], -1), (units, goal, turn)
            )
            return {name: x[..., :battles] for name, x in self._ticks(*wide).items()}
        return tf.while_loop(
            lambda tick, _: tick < self.options.step_mul,
            lambda tick, units: (tick + 1, self._tick(units, goal, turn)),
            (0, units),
        )[1]

    def _tick(self, units: Units, goal: list[tf.Tensor], turn: tf.Tensor) -> Units:
        roster = self._roster
        target = enemy.choose_targets(roster, units)
        dx, dy = (
            tf.where(target >= 0, of_target(units[axis], target), point) - units[axis]
            for axis, point in zip("xy", goal, strict=True)
        )
        alive = units["health"] > 0
        reach = roster.range + roster.radius + of_target(roster.radius, target)
        in_range = alive & (target >= 0) & (dx * dx + dy * dy <= reach * reach)
        if roster.flies.any():
            able = (roster.can_hit | roster.can_heal).ravel()
            in_range &= tf.gather(able, roster.index * roster.size + tf.maximum(target, 0))

        speed = tf.where(alive & ~in_range, enemy.marching_speed(roster, units, target), 0.0)
        stride = movement.avoid_bodies(roster, units, *movement.towards(dx, dy, speed))
        x, y = self._ground.slide(units["x"], units["y"], *stride)

        units = combat.recover(roster, units | {"target": target})
        if roster.has_healers:
            units = combat.heal(roster, units, in_range)
        fought = self._scoring.count_shots(units, combat.fight(roster, units, in_range, turn))
        if roster.has_healers and self._scoring.heals_the_fallen:
            fought = combat.revive(roster, units, fought, turn)
        return fought | {"x": x, "y": y}


def _units(world: World) -> Units:
    names = [name for name in world if name not in ("last_actions", "steps")]
    return {name: tf.transpose(world[name]) for name in names}
