"""`metrics.jsonl` and TensorBoard events."""

import io
import json
import math
import socket
import time
from collections import defaultdict
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from absl import logging
from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.summary.writer.record_writer import RecordWriter

from tfcf.bookkeeping.checkpoints import cannot_write
from tfcf.bookkeeping.episodes import Episode, scores


class Window:
    """What has happened since the last line."""

    def __init__(self) -> None:
        self.values: dict[str, list[float]] = defaultdict(list)
        self.episodes: list[Episode] = []

    def add(self, metrics: Mapping[str, float]) -> None:
        for name, value in metrics.items():
            self.values[name].append(value)

    def means(self, has_wins: bool) -> dict[str, Any]:
        line: dict[str, Any] = {}
        if self.episodes:
            line = scores(self.episodes, has_wins)
            line["episode_length"] = _mean(episode.length for episode in self.episodes)
        return line | {name: _mean(values) for name, values in self.values.items()}


def _mean(values: Iterable[float]) -> float:
    values = list(values)
    return sum(values) / len(values)


class MetricsLog:
    """Appends lines. A resumed run first drops those past its checkpoint, which it will redo."""

    def __init__(self, path: Path, size_at_checkpoint: int, env_steps: int) -> None:
        self.path = path
        kept = path.read_bytes()[:size_at_checkpoint] if path.exists() else b""
        if len(kept) < size_at_checkpoint:
            logging.warning("%s was cut off; it goes on after its last whole line.", path)
        self.size = kept.rfind(b"\n") + 1
        with path.open("ab") as file:
            file.truncate(self.size)
        # TensorBoard reads the files in the order of their names.
        name = f"events.out.tfevents.{time.time():.6f}.{socket.gethostname()}"
        self._events = path.with_name(name)
        self._event(0, file_version="brain.Event:2")
        # At each START but a run's first, TensorBoard drops the points from that step on. A resume
        # writes two, since the run may have begun under a release that wrote none.
        for step in [env_steps + 1] * 2 if env_steps else [0]:
            self._event(step, session_log=SessionLog(status=SessionLog.START))

    def write(self, line: Mapping[str, Any]) -> None:
        numbers = {k: v for k, v in line.items() if v is not None and math.isfinite(v)}
        text = json.dumps({name: numbers.get(name) for name in line}).encode() + b"\n"
        _append(self.path, text)
        self.size += len(text)
        values = [Summary.Value(tag=k, simple_value=v) for k, v in numbers.items()]
        self._event(line["env_steps"], summary=Summary(value=values))

    def _event(self, step: int, **content: Any) -> None:
        """TensorBoard's own writer has a thread, in which a full disk would go unreported."""
        event, record = Event(wall_time=time.time(), step=step, **content), io.BytesIO()
        RecordWriter(record).write(event.SerializeToString())
        _append(self._events, record.getvalue())


def _append(path: Path, data: bytes) -> None:
    try:
        with path.open("ab") as file:
            file.write(data)
    except OSError as error:
        raise cannot_write(path, error) from error
