"""Turns Ctrl-C and SIGTERM into a request that the loop honours between updates."""

import signal
import threading
from types import FrameType
from typing import Any

from tfcf.envs import watchdog


class Interruption:
    """A second Ctrl-C does not wait. Outside the main thread signals are left alone."""

    def __init__(self) -> None:
        self.signal: int | None = None
        self._previous: dict[int, Any] = {}

    def __enter__(self) -> "Interruption":
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM):
                self._previous[number] = signal.signal(number, self._note)
        return self

    def __exit__(self, *_: object) -> None:
        watchdog.stopping.clear()
        for number, handler in self._previous.items():
            signal.signal(number, signal.SIG_DFL if handler is None else handler)

    def exception(self) -> BaseException:
        """What the signal would have done. It then counts as honoured."""
        number, self.signal = self.signal, None
        watchdog.stopping.clear()
        if number == signal.SIGINT:
            return KeyboardInterrupt()
        return SystemExit(128 + signal.SIGTERM)

    def _note(self, number: int, _: FrameType | None) -> None:
        if self.signal == number == signal.SIGINT:
            raise KeyboardInterrupt
        self.signal = number
        watchdog.hurry()  # The loop cannot honour it while it waits for an environment that hangs.
