"""Films a team at play."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from PIL import Image

from tfcf.bookkeeping.checkpoints import replacing
from tfcf.collection.runner import Runner
from tfcf.errors import UsageError
from tfcf.ops.random import EVALUATION

_EPISODES = 3
_MOST_FRAMES = 500
_LONGEST_SIDE = 640
_FRAME_MS, _LAST_FRAME_MS = 120, 1000


def gif_path(path: str | os.PathLike[str]) -> Path:
    """The path, if a GIF can go there without replacing anything but another GIF."""
    path = Path(path).expanduser()
    if path.suffix.lower() != ".gif" or path.is_dir():
        raise UsageError(f"--gif needs the name of a .gif file, not {str(path)!r}.")
    return path


def write_gif(runner: Runner, path: Path) -> None:
    """The first episodes of the evaluation's first environment."""
    images, durations = [], []
    for frame, is_last in _frames(runner):
        image = Image.fromarray(frame)
        image.thumbnail((_LONGEST_SIDE, _LONGEST_SIDE))
        images.append(image.quantize(method=Image.Quantize.FASTOCTREE))
        durations.append(_LAST_FRAME_MS if is_last else _FRAME_MS)
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as file:
        images[0].save(
            file, "GIF", save_all=True, append_images=images[1:], duration=durations, loop=0
        )


def _frames(runner: Runner) -> Iterator[tuple[np.ndarray, bool]]:
    """Each frame, and whether it ends an episode."""
    collector = runner.new_collector()
    collector.length = 1
    carry, ended, episodes = collector.start(EVALUATION), False, 0
    for step in range(_MOST_FRAMES):
        yield _render(runner, carry), ended
        episodes += ended
        if episodes == _EPISODES:
            return
        carry, _, report = collector.play(carry, step, runner.config.eval.greedy)
        ended = bool(report.ended[0, 0])


def _render(runner: Runner, carry: Any) -> np.ndarray:
    if runner.task is None:
        return carry.envs.render()
    return runner.task.render(tf.nest.map_structure(lambda leaf: leaf.numpy()[0], carry[0].world))
