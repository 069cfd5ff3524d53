"""Films a team at play."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from PIL import Image

from tfcf.errors import UsageError
from tfcf.training.checkpoints import replacing
from tfcf.training.collector import EVALUATION, Collector
from tfcf.training.host_collector import HostCollector
from tfcf.training.job import Job
from tfcf.training.tensor_collector import TensorCollector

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


def write_gif(job: Job, path: Path) -> None:
    """The first episodes of the evaluation's first environment."""
    images, durations = [], []
    for frame, is_last in _frames(job):
        image = Image.fromarray(frame)
        image.thumbnail((_LONGEST_SIDE, _LONGEST_SIDE))
        images.append(image.quantize(method=Image.Quantize.FASTOCTREE))
        durations.append(_LAST_FRAME_MS if is_last else _FRAME_MS)
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as file:
        images[0].save(
            file, "GIF", save_all=True, append_images=images[1:], duration=durations, loop=0
        )


def _frames(job: Job) -> Iterator[tuple[np.ndarray, bool]]:
    """Each frame, and whether it ends an episode."""
    collector: Collector = (
        HostCollector(job.envs_for, job.learner, job.replicas)
        if job.task is None
        else TensorCollector(job.task, job.learner, job.replicas)
    )
    collector.length = 1
    carry, ended, episodes = collector.start(EVALUATION), False, 0
    for step in range(_MOST_FRAMES):
        yield _render(job, carry), ended
        episodes += ended
        if episodes == _EPISODES:
            return
        carry, _, report = collector.play(carry, step, job.config.eval.greedy)
        ended = bool(report.ended[0, 0])


def _render(job: Job, carry: Any) -> np.ndarray:
    if job.task is None:
        return carry.envs.render()
    return job.task.render(tf.nest.map_structure(lambda leaf: leaf.numpy()[0], carry[0].world))
