"""Times a run, keeping start-up and evaluation out of its speed."""

import contextlib
import time
from collections.abc import Iterator


class Clock:
    """`started` is a `time.time()`. `earlier` is the wall time of the run before a resume."""

    def __init__(self, started: float) -> None:
        self.earlier = 0.0
        self.startup_seconds: float | None = None
        self._started = time.monotonic() - (time.time() - started)
        self._paused = self._speed_so_far = 0.0
        self.count_from(0)

    @property
    def wall_seconds(self) -> float:
        return self.earlier + time.monotonic() - self._started

    def count_from(self, env_steps: int) -> None:
        self._origin = (self._busy(), env_steps)

    def note_update(self, env_steps: int) -> None:
        """Start-up ends with the first update, when everything has been compiled."""
        if self.startup_seconds is None:
            self.startup_seconds = time.monotonic() - self._started
            self._speed_so_far = self.steps_per_second(env_steps)
            self.count_from(env_steps)

    def steps_per_second(self, env_steps: int) -> float:
        """Since start-up; or with it, if nothing has come after it."""
        seconds, steps = self._busy() - self._origin[0], env_steps - self._origin[1]
        return steps / seconds if steps else self._speed_so_far

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        start = time.monotonic()
        try:
            yield
        finally:
            self._paused += time.monotonic() - start

    def _busy(self) -> float:
        return time.monotonic() - self._paused
