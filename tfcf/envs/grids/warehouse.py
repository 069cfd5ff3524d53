"""The Multi-Robot Warehouse, by the rules of `rware` 2.0 (Papoudakis et al. 2021).

N robots carry requested shelves to two goals. The C cells are numbered row by row from the top
left. A ring of empty cells round the floor is numbered too, so every robot has eight neighbours.
"""

from typing import NamedTuple

import numpy as np
import tensorflow as tf

from tfcf.envs.grids import drawing
from tfcf.envs.grids.common import team_outcome, team_spec, team_view
from tfcf.envs.grids.ids import WarehouseId
from tfcf.envs.task import Outcome, Task, View
from tfcf.ops.random import fold, uniform

STAY, FORWARD, TURN_LEFT, TURN_RIGHT, LIFT_OR_DROP = range(5)
UP, DOWN, LEFT, RIGHT = range(4)
NO_SHELF, SHELF, REQUESTED = range(3)
_AFTER_LEFT_TURN, _AFTER_RIGHT_TURN = [LEFT, RIGHT, DOWN, UP], [RIGHT, LEFT, UP, DOWN]
_LIMIT = 500


class World(NamedTuple):
    """All int32 but `loaded`.

    Attributes:
        cells, headings, loaded: The robots', [B, N].
        shelves: [B, C], each NO_SHELF, SHELF or REQUESTED. A carried one is on its robot's cell.
    """

    cells: tf.Tensor
    headings: tf.Tensor
    loaded: tf.Tensor
    shelves: tf.Tensor
    steps: tf.Tensor


class Warehouse(Task):
    """One of the package's warehouses.

    Attributes:
        x, y, is_floor, is_corridor: Of each cell, [C].
        goals: Their cells, the left one first.
    """

    def __init__(self, task: WarehouseId) -> None:
        self.id = task
        height, width = task.height, task.width
        self.y, self.x = y, x = np.indices((height + 2, width + 2)).reshape(2, -1) - 1
        self.is_floor = (x >= 0) & (x < width) & (y >= 0) & (y < height)
        in_goal_column = np.isin(x, (width // 2 - 1, width // 2))
        self.is_corridor = (x % 3 == 0) | (y % 9 == 0) | (y == height - 1)
        self.is_corridor |= in_goal_column & (y > height - 11)
        self.goals = np.flatnonzero(in_goal_column & (y == height - 1)).tolist()
        self._all_cells = np.arange(len(x), dtype=np.int32)
        row = width + 2
        self._ahead = np.array([-row, row, -1, 1], np.int32)
        self._around = np.add.outer([-row, 0, row], [-1, 0, 1]).ravel().astype(np.int32)
        note = "This is tfcf's own copy of the Multi-Robot Warehouse."
        self.spec = team_spec(task.robots, 8 + 9 * 7, 5, _LIMIT, note)

    def reset(self, keys: tf.Tensor) -> World:
        cells = _draw_cells(self.is_floor, self.id.robots, fold(keys, 0))
        headings = tf.cast(4 * uniform(fold(keys, 1), [self.id.robots]), tf.int32)
        has_shelf = self.is_floor & ~self.is_corridor
        requests = _draw_cells(has_shelf, self.id.requests, fold(keys, 2))
        shelves = has_shelf.astype(np.int32) + self._put(tf.ones_like(requests), requests)
        unloaded, steps = tf.zeros_like(cells, tf.bool), tf.zeros_like(cells[:, 0])
        return World(cells, headings, unloaded, shelves, steps)

    def step(self, world: World, actions: tf.Tensor, keys: tf.Tensor) -> tuple[World, Outcome]:
        here = _at(world.shelves, world.cells)
        load = tf.where(world.loaded, here, NO_SHELF)
        standing = world.shelves - self._put(load, world.cells)

        ahead = world.cells + tf.gather(self._ahead, world.headings)
        blocked = ~tf.gather(self.is_floor, ahead) | (world.loaded & (_at(standing, ahead) > 0))
        wanted = tf.where(tf.equal(actions, FORWARD) & ~blocked, ahead, world.cells)
        cells = tf.where(_who_moves(world.cells, wanted), wanted, world.cells)

        headings = world.headings
        for action, table in (TURN_LEFT, _AFTER_LEFT_TURN), (TURN_RIGHT, _AFTER_RIGHT_TURN):
            headings = tf.where(tf.equal(actions, action), tf.gather(table, headings), headings)
        # A shelf cannot be dropped in a corridor.
        toggled = tf.where(world.loaded, tf.gather(self.is_corridor, cells), here > 0)
        loaded = tf.where(tf.equal(actions, LIFT_OR_DROP), toggled, world.loaded)

        shelves, rewards = self._deliver(standing + self._put(load, cells), cells, keys)
        world = World(cells, headings, loaded, shelves, world.steps + 1)
        return world, team_outcome(rewards, world.steps >= _LIMIT)

    def observe(self, world: World) -> View:
        batch, robots = world.cells.shape
        around = tf.reshape(world.cells[..., None] + self._around, [batch, robots * 9])
        shelves = _at(world.shelves, around)
        stands_there = tf.equal(around[..., None], world.cells[:, None])
        # A cell without a robot reads as heading 0, as it does in the package.
        heading = tf.reduce_sum(tf.where(stands_there, world.headings[:, None], 0), -1)
        sensors = _features(
            tf.reduce_any(stands_there, -1),
            *(tf.equal(heading, each) for each in range(4)),
            shelves >= SHELF,
            shelves >= REQUESTED,
        )
        own = _features(
            tf.gather(self.x, world.cells),
            tf.gather(self.y, world.cells),
            world.loaded,
            *(tf.equal(world.headings, each) for each in range(4)),
            tf.gather(self.is_corridor, world.cells),
        )
        return team_view(self.spec, tf.concat([own, tf.reshape(sensors, [batch, robots, -1])], -1))

    def render(self, world: World) -> np.ndarray:
        places = np.stack([self.x, self.y], -1)
        return drawing.warehouse(
            (self.id.width, self.id.height),
            goals=places[self.goals],
            shelves=places[world.shelves == SHELF],
            requests=places[world.shelves == REQUESTED],
            robots=places[world.cells],
            facing=places[world.cells + self._ahead[world.headings]],
            loaded=world.loaded,
            steps=world.steps,
        )

    def _deliver(
        self, shelves: tf.Tensor, cells: tf.Tensor, keys: tf.Tensor
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """Pays the robot on a goal for a requested shelf, and requests another in its place."""
        rewards = tf.zeros(cells.shape)
        for goal in self.goals:
            delivered = tf.equal(shelves[:, goal : goal + 1], REQUESTED)
            rewards += tf.cast(delivered & tf.equal(cells, goal), tf.float32)
            lots = uniform(fold(keys, goal), shelves.shape[1:])
            request = tf.argmax(tf.where(tf.equal(shelves, SHELF), lots, 0.0), -1, tf.int32)
            changed = tf.where(tf.equal(request[:, None], self._all_cells), REQUESTED, shelves)
            changed = tf.where(self._all_cells == goal, SHELF, changed)
            shelves = tf.where(delivered, changed, shelves)
        return shelves, rewards

    def _put(self, values: tf.Tensor, cells: tf.Tensor) -> tf.Tensor:
        """values [B, K] on distinct cells [B, K] -> [B, C], with 0 elsewhere."""
        there = tf.equal(cells[..., None], self._all_cells)
        return tf.reduce_sum(tf.where(there, values[..., None], 0), 1)


def _who_moves(cells: tf.Tensor, wanted: tf.Tensor) -> tf.Tensor:
    """bool [B, N]: the robots that get from their `cells` to the `wanted` ones.

    Of those that want one cell, it goes to the one that leads the longest queue, and on a tie to
    the lowest index. That robot moves if the cell is empty or its occupant moves too.
    """
    count = cells.shape[1]
    follows = tf.equal(wanted[:, :, None], cells[:, None])  # [B, follower, leader]
    queue = tf.ones_like(cells)
    # Round a ring the count never stops rising, so a ring beats whatever leads into it.
    for _ in range(count):
        queue = 1 + tf.reduce_max(tf.where(follows, queue[..., None], 0), 1)
    priority = queue * count - np.arange(count, dtype=np.int32)
    rivals = tf.equal(wanted[:, :, None], wanted[:, None])
    moves = ~tf.reduce_any(rivals & (priority[:, None] > priority[..., None]), -1)
    # This stops two that face each other, and one that stays, since it follows itself.
    moves &= ~tf.reduce_any(follows & tf.transpose(follows, [0, 2, 1]), -1)
    for _ in range(count - 1):
        moves &= ~tf.reduce_any(follows & ~moves[:, None], -1)
    return moves


def _draw_cells(allowed: np.ndarray, count: int, keys: tf.Tensor) -> tf.Tensor:
    """int32 [B, count]: distinct cells, uniform among the bool `allowed` [C]."""
    cells = np.flatnonzero(allowed).astype(np.int32)
    return tf.gather(cells, tf.math.top_k(uniform(keys, cells.shape), count).indices)


def _at(grid: tf.Tensor, cells: tf.Tensor) -> tf.Tensor:
    """grid [B, C] and cells [B, K] -> [B, K]."""
    return tf.gather(grid, cells, batch_dims=1)


def _features(*columns: tf.Tensor) -> tf.Tensor:
    return tf.stack([tf.cast(column, tf.float32) for column in columns], -1)
