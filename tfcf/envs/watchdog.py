"""Ends a call into an environment that hangs, and sooner once the run has been told to stop."""

import contextlib
import signal
import threading
from collections.abc import Callable, Iterator

from tfcf.errors import RunError

# Allowed on top of env.timeout while an environment imports its packages and starts.
START_SECONDS = 120.0
# How long a step may still take after Ctrl-C or SIGTERM. Schedulers kill a job soon after that.
GRACE_SECONDS = 10.0
_LONGEST_TIMER = 1e8

stopping = threading.Event()


class HangError(RunError):
    """An environment did not answer in time."""


class Alarm(BaseException):
    """Raised inside the call that hangs, where `except Exception` cannot swallow it."""


def hurry() -> None:
    """From a signal handler: cuts the present wait, and every later one, to the grace."""
    stopping.set()
    if _has_alarms() and signal.getsignal(signal.SIGALRM) is _ring:
        _allow(signal.getitimer(signal.ITIMER_REAL)[0])


def why_it_ended(seconds: float) -> str:
    if stopping.is_set():
        return "it did not answer when the run was told to stop"
    return f"it timed out after {seconds:g} s (env.timeout)"


@contextlib.contextmanager
def alarms(wanted: bool) -> Iterator[Callable[[float], None]]:
    """Gives a function that sets the seconds until `Alarm` is raised.

    Only the main thread of a POSIX process gets signals, so elsewhere the function does nothing.
    """
    if not (wanted and _has_alarms()):
        yield lambda seconds: None
        return
    users_timer = signal.setitimer(signal.ITIMER_REAL, 0)
    users_handler = signal.signal(signal.SIGALRM, _ring)
    try:
        yield _allow
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, users_handler or signal.SIG_DFL)
        signal.setitimer(signal.ITIMER_REAL, *users_timer)


def _has_alarms() -> bool:
    return hasattr(signal, "setitimer") and threading.current_thread() is threading.main_thread()


def _allow(seconds: float) -> None:
    longest = GRACE_SECONDS if stopping.is_set() else _LONGEST_TIMER
    signal.setitimer(signal.ITIMER_REAL, min(seconds, longest))


def _ring(*_: object) -> None:
    raise Alarm
