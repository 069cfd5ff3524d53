"""A child process that answers messages and cannot outlive this one.

It is a plain subprocess. `multiprocessing` would import the user's main script again, and with it
TensorFlow. It has a session of its own, so a Ctrl-C or a SIGTERM meant for the run reaches only
the parent, which saves a checkpoint first.
"""

import contextlib
import os
import pickle
import signal
import subprocess
import tempfile
import time
import weakref
from collections.abc import Sequence
from multiprocessing.connection import Connection, Pipe, wait
from typing import Any

from tfcf.envs import watchdog
from tfcf.errors import UsageError

CLOSE_SECONDS = 5.0
# Every Python 3 that a backend may need reads this one.
_PICKLE_PROTOCOL = 4
# A child's own children can hold its connection open, so its death is also looked for.
_DEATH_CHECK_SECONDS = 1.0


class ChildDied(Exception):
    """The process ended without an answer."""


class Child:
    """Runs `command`, followed by the descriptors of its connection, its log and `share`.

    With `capture`, the child's output goes to the log rather than the terminal.
    """

    def __init__(self, command: list[str], share: Sequence[int] = (), capture: bool = False):
        if os.name != "posix":
            raise UsageError(
                "Environment workers and outside SMAC backends need Linux, macOS or WSL. "
                "Set env.workers to 0."
            )
        with contextlib.ExitStack() as owned:
            self._log = owned.enter_context(tempfile.TemporaryFile("a+b", buffering=0))
            self.connection, theirs = Pipe()
            owned.callback(self.connection.close)
            descriptors = [theirs.fileno(), self._log.fileno(), *share]
            lifeline, held = os.pipe()
            owned.callback(os.close, held)
            owned.callback(os.close, lifeline)
            output = self._log if capture else None
            with theirs:
                self._process = subprocess.Popen(
                    [*command, *map(str, descriptors)],
                    stdin=lifeline,
                    stdout=output,
                    stderr=output,
                    pass_fds=descriptors,
                    start_new_session=True,
                    env={"OMP_NUM_THREADS": "1", "PYGAME_HIDE_SUPPORT_PROMPT": "1", **os.environ},
                )
            _kill_group_when_closed(lifeline, self._process.pid)
            self.kill = weakref.finalize(self, _end, self._process, owned.pop_all(), os.getpid())

    @property
    def has_exited(self) -> bool:
        return self._process.poll() is not None

    def send(self, *message: Any) -> None:
        with contextlib.suppress(OSError):  # `receive` reports the death.
            self.connection.send_bytes(pickle.dumps(message, _PICKLE_PROTOCOL))

    def receive(self) -> Any:
        """The answer of a child that `ready` returned."""
        with contextlib.suppress(EOFError, OSError):
            if not self.has_exited or self.connection.poll():
                return pickle.loads(self.connection.recv_bytes())
        try:
            code = self._process.wait(1)
        except subprocess.TimeoutExpired:
            raise ChildDied(f"closed its connection{self.log_tail()}") from None
        if code >= 0:
            raise ChildDied(f"exited with code {code}{self.log_tail()}")
        hint = ", perhaps for lack of memory" if -code == signal.SIGKILL else ""
        raise ChildDied(f"was killed by {signal.Signals(-code).name}{hint}{self.log_tail()}")

    def where(self) -> str:
        """The log of a hung child, after asking it to add its traceback."""
        self._process.send_signal(signal.SIGUSR1)
        time.sleep(0.2)
        return self.log_tail()

    def log_tail(self) -> str:
        size = os.fstat(self._log.fileno()).st_size
        tail = os.pread(self._log.fileno(), 4000, max(0, size - 4000)).decode(errors="replace")
        return f":\n{tail.strip()}" if tail.strip() else "."

    def wait(self, deadline: float) -> None:
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(max(0, deadline - time.monotonic()))


def ready(
    children: Sequence[Child], deadline: float, bell: Connection | None = None
) -> list[Child]:
    """Blocks until some children have answered or died.

    Empty once `deadline` has passed, or if only `bell` has something to read.
    """
    connections = [child.connection for child in children] + ([] if bell is None else [bell])
    patience = watchdog.GRACE_SECONDS
    while True:
        left = max(0, deadline - time.monotonic())
        found = wait(connections, min(left, _DEATH_CHECK_SECONDS))
        if found:
            return [child for child in children if child.connection in found]
        if (dead := [child for child in children if child.has_exited]) or not left:
            return dead
        patience -= _DEATH_CHECK_SECONDS * (bool(children) and watchdog.stopping.is_set())
        if patience <= 0:
            raise watchdog.HangError(f"An environment hung: {watchdog.why_it_ended(0)}.")


def stop(children: Sequence[Child], grace: float) -> None:
    """Gives children `grace` seconds to close their environments, then ends all they started."""
    try:
        for child in children:
            child.connection.close()
        deadline = time.monotonic() + grace
        for child in children:
            child.wait(deadline)
    finally:
        for child in children:
            child.kill()


def _kill_group_when_closed(pipe: int, group: int) -> None:
    """Has Linux kill the group when the pipe's other end closes, as it does when we are killed.

    That reaches a child that hangs. Elsewhere a child ends when it next reads its connection.
    """
    import fcntl  # Windows has none.

    if hasattr(fcntl, "F_SETSIG"):
        with contextlib.suppress(ProcessLookupError):
            fcntl.fcntl(pipe, fcntl.F_SETOWN, -group)
            fcntl.fcntl(pipe, fcntl.F_SETSIG, signal.SIGKILL)
            fcntl.fcntl(pipe, fcntl.F_SETFL, fcntl.fcntl(pipe, fcntl.F_GETFL) | os.O_ASYNC)


def _end(process: subprocess.Popen, owned: contextlib.ExitStack, parent: int) -> None:
    if os.getpid() != parent:  # A fork of the parent is exiting.
        return
    with owned:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
