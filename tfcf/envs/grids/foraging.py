"""Level-Based Foraging, by the rules of `lbforaging` 2.0 (Papoudakis et al. 2021).

P players walk a board and load F foods. A cell is a (row, column) pair on the last axis.
"""

from typing import NamedTuple

import numpy as np
import tensorflow as tf

from tfcf.config.section import Section
from tfcf.envs.grids import drawing
from tfcf.envs.grids.common import team_outcome, team_spec, team_view
from tfcf.envs.grids.ids import ForagingId
from tfcf.envs.task import Outcome, Task, View
from tfcf.ops.random import fold, uniform

STAY, NORTH, SOUTH, WEST, EAST, LOAD = range(6)
_MOVES = np.array([[0, 0], [-1, 0], [1, 0], [0, -1], [0, 1], [0, 0]], np.int32)
_EMPTY_SLOT = np.array([-1, -1, 0], np.float32)
_LIMIT = 50


class ForagingOptions(Section):
    old_food_rule: bool = False


class World(NamedTuple):
    """All int32.

    Attributes:
        players, levels: [B, P, 2] and [B, P].
        foods, food_levels: [B, F, 2] and [B, F]. A level of 0 means that there is no food.
        spawned: [B], the sum of the foods' levels at the start.
    """

    players: tf.Tensor
    levels: tf.Tensor
    foods: tf.Tensor
    food_levels: tf.Tensor
    spawned: tf.Tensor
    steps: tf.Tensor


class Foraging(Task):
    def __init__(self, task: ForagingId, options: ForagingOptions) -> None:
        self.id, self.options = task, options
        rule = "the older food rule" if options.old_food_rule else "the food rule of -v3"
        note = f"This is tfcf's own copy of Level-Based Foraging, with {rule}."
        self.spec = team_spec(task.players, 3 * (task.foods + task.players), 6, _LIMIT, note)

    def reset(self, keys: tf.Tensor) -> World:
        side = self.id.side
        # Each cell draws a lot. The highest among any set of free cells is a uniform choice.
        lots = uniform(fold(keys, 0), [side * side])
        rows, columns = np.divmod(np.arange(side * side, dtype=np.int32), side)
        free = tf.ones_like(lots, tf.bool)
        players = []
        for _ in range(self.id.players):
            players.append(tf.argmax(tf.where(free, lots, 0.0), -1, tf.int32))
            free &= tf.not_equal(players[-1][:, None], rows * side + columns)
        free &= (rows % (side - 1) > 0) & (columns % (side - 1) > 0)
        foods, fits = [], []
        for _ in range(self.id.foods):
            fits.append(tf.reduce_any(free, -1))
            foods.append(tf.argmax(tf.where(free, lots, 0.0), -1, tf.int32))
            down = tf.abs(rows - foods[-1][:, None] // side)
            across = tf.abs(columns - foods[-1][:, None] % side)
            # Foods lie three steps apart, so that nobody stands beside two.
            free &= down + across > 2

        levels = 1 + tf.cast(uniform(fold(keys, 1), [self.id.players]) < 0.5, tf.int32)
        food_levels = tf.where(tf.stack(fits, 1), self._food_levels(levels, fold(keys, 2)), 0)
        spawned = tf.reduce_sum(food_levels, -1)
        players, foods = (
            tf.stack([cells // side, cells % side], -1)
            for cells in (tf.stack(players, 1), tf.stack(foods, 1))
        )
        return World(players, levels, foods, food_levels, spawned, tf.zeros_like(spawned))

    def step(self, world: World, actions: tf.Tensor, keys: tf.Tensor) -> tuple[World, Outcome]:
        has_food = world.food_levels[:, None] > 0
        ahead = world.players + tf.gather(_MOVES, actions)
        on_board = tf.reduce_all((ahead >= 0) & (ahead < self.id.side), -1)
        on_food = tf.reduce_any(has_food & (_steps_apart(ahead, world.foods) == 0), -1)
        claims = tf.where((on_board & ~on_food)[..., None], ahead, world.players)
        # One pass, as in the package: so two players can swap cells, or come to share one.
        rivals = tf.reduce_sum(tf.cast(_steps_apart(claims, claims) == 0, tf.int32), -1) - 1
        players = tf.where(rivals[..., None] == 0, claims, world.players)

        beside = has_food & (_steps_apart(players, world.foods) == 1)
        efforts = tf.where(beside & tf.equal(actions, LOAD)[..., None], world.levels[..., None], 0)
        strength = tf.reduce_sum(efforts, 1)
        loaded = tf.where(strength >= world.food_levels, world.food_levels, 0)
        # A food is worth its share of all that was spawned, split by the loaders' levels.
        pay = _share(efforts * loaded[:, None], (strength * world.spawned[:, None])[:, None])
        world = world._replace(
            players=players, food_levels=world.food_levels - loaded, steps=world.steps + 1
        )
        over = tf.reduce_all(world.food_levels == 0, -1) | (world.steps >= _LIMIT)
        return world, team_outcome(tf.reduce_sum(pay, -1), over)

    def observe(self, world: World) -> View:
        sight, count = self.id.sight, self.id.players
        own = world.players[:, :, None]
        corner = tf.maximum(own - sight, 0)

        sees_food = tf.reduce_all(tf.abs(world.foods[:, None] - own) <= sight, -1)
        foods = _slots(world.foods[:, None] - corner, world.food_levels[:, None], sees_food)

        order = np.array([[i, *np.delete(np.arange(count), i)] for i in range(count)])
        places = tf.gather(world.players, order, axis=1) - corner
        # The package's test. By the top or left edge, it shows players further away than food.
        sees_player = tf.reduce_all((places >= 0) & (places <= 2 * sight), -1)
        players = _slots(places, tf.gather(world.levels, order, axis=1), sees_player)
        return team_view(self.spec, packed_observations(foods, players))

    def render(self, world: World) -> np.ndarray:
        return drawing.foraging(self.id.side, world)

    def _food_levels(self, levels: tf.Tensor, keys: tf.Tensor) -> tf.Tensor:
        """The players' levels [B, P] -> [B, F]. None is above the three lowest together."""
        lowest = min(3, self.id.players)
        ones = tf.reduce_sum(2 - levels, -1, keepdims=True)
        highest = 2 * lowest - tf.minimum(ones, lowest)
        if self.id.coop:
            return tf.repeat(highest, self.id.foods, -1)
        choices = tf.cast(highest - int(self.options.old_food_rule), tf.float32)
        return tf.cast(tf.math.ceil(uniform(keys, [self.id.foods]) * choices), tf.int32)


def packed_observations(foods: tf.Tensor, players: tf.Tensor) -> tf.Tensor:
    """Slots [..., F, 3] and [..., P, 3] -> observations [..., O]. A level of 0 is an empty slot.

    The filled slots come first: the foods row by row, and the players in the order given.
    """
    row_by_row = 100 * foods[..., 0] + foods[..., 1]
    as_given = tf.range(players.shape[-2], dtype=tf.float32)
    slots = tf.concat([_packed(foods, row_by_row), _packed(players, as_given)], -2)
    return tf.reshape(slots, [*slots.shape[:-2], 3 * slots.shape[-2]])


def _packed(slots: tf.Tensor, sort_key: tf.Tensor) -> tf.Tensor:
    filled = slots[..., 2] > 0
    earlier = filled[..., None, :] & (sort_key[..., None, :] < sort_key[..., None])
    place = tf.where(filled, tf.reduce_sum(tf.cast(earlier, tf.int32), -1), -1)
    takes = tf.one_hot(place, slots.shape[-2])
    return _EMPTY_SLOT + tf.reduce_sum(takes[..., None] * (slots - _EMPTY_SLOT)[..., None, :], -3)


def _slots(places: tf.Tensor, levels: tf.Tensor, seen: tf.Tensor) -> tf.Tensor:
    """places [B, P, K, 2], and levels and seen [B, P, K] -> float32 [B, P, K, 3]."""
    return tf.cast(tf.concat([places, tf.where(seen, levels, 0)[..., None]], -1), tf.float32)


def _steps_apart(cells: tf.Tensor, others: tf.Tensor) -> tf.Tensor:
    """[B, I, 2] and [B, J, 2] -> [B, I, J]."""
    return tf.reduce_sum(tf.abs(cells[:, :, None] - others[:, None]), -1)


def _share(part: tf.Tensor, whole: tf.Tensor) -> tf.Tensor:
    return tf.math.divide_no_nan(tf.cast(part, tf.float32), tf.cast(whole, tf.float32))
