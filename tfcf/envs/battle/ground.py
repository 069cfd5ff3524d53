"""What the terrain allows."""

import numpy as np
import tensorflow as tf

from tfcf.envs.battle.roster import Roster


class Ground:
    """Walkable cells. An open rectangle needs only comparisons; other shapes, a table."""

    def __init__(self, walkable: np.ndarray) -> None:
        self._walkable = walkable
        self.height, self.width = walkable.shape
        ys, xs = np.nonzero(walkable)
        self._box = [(float(cells.min()), float(cells.max() + 1)) for cells in (xs, ys)]
        self._is_open = bool(walkable[ys.min() : ys.max() + 1, xs.min() : xs.max() + 1].all())
        self._runs = [_runs(walkable), tuple(ends.T for ends in _runs(walkable.T))]

    def contains(self, x: tf.Tensor, y: tf.Tensor) -> tf.Tensor:
        return (x >= 0) & (x < self.width) & (y >= 0) & (y < self.height)

    def is_walkable(self, x: tf.Tensor, y: tf.Tensor) -> tf.Tensor:
        if self._is_open:
            (west, east), (south, north) = self._box
            return (x >= west) & (x < east) & (y >= south) & (y < north)
        return self.contains(x, y) & self._look_up(self._walkable, x, y)

    def slide(
        self, roster: Roster, x: tf.Tensor, y: tf.Tensor, dx: tf.Tensor, dy: tf.Tensor
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """Moves units [U, B] one axis after the other, so that they slide along walls."""
        x = _advance(x, dx, roster.radius, *self._walls(roster, 0, x, y))
        return x, _advance(y, dy, roster.radius, *self._walls(roster, 1, x, y))

    def _walls(self, roster: Roster, axis: int, x: tf.Tensor, y: tf.Tensor) -> list[tf.Tensor]:
        """Where the nearest walls are, behind and ahead of each unit on one axis."""
        walls = [
            np.float32(side) if self._is_open else self._look_up(ends, x, y)
            for side, ends in zip(self._box[axis], self._runs[axis], strict=True)
        ]
        if roster.has_fliers:
            edges = 0.0, float((self.width, self.height)[axis])
            return [tf.where(roster.flies, *pair) for pair in zip(edges, walls, strict=True)]
        return walls

    def _look_up(self, table: np.ndarray, x: tf.Tensor, y: tf.Tensor) -> tf.Tensor:
        column = tf.cast(tf.clip_by_value(x, 0, self.width - 1), tf.int32)
        row = tf.cast(tf.clip_by_value(y, 0, self.height - 1), tf.int32)
        return tf.gather(table.ravel(), row * self.width + column)


def _advance(
    at: tf.Tensor, by: tf.Tensor, radius: tf.Tensor, low: tf.Tensor, high: tf.Tensor
) -> tf.Tensor:
    # A body that rounded a corner may already brush a wall: stop it, but never push it.
    low, high = tf.minimum(low + radius, at), tf.maximum(high - radius, at)
    return tf.minimum(tf.maximum(at + by, low), high)


def _runs(walkable: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each cell, where the unbroken stretch of walkable cells in its row starts and ends."""
    width = walkable.shape[1]
    columns = np.arange(width, dtype=np.float32)
    starts = np.maximum.accumulate(np.where(walkable, 0, columns + 1), axis=1)
    ends = np.minimum.accumulate(np.where(walkable, width, columns)[:, ::-1], axis=1)[:, ::-1]
    return starts, ends
