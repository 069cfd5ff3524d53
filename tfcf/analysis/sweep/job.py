"""One run's process."""

import contextlib
import os
import signal
import subprocess
import sys
from typing import IO

import psutil

from tfcf.analysis.sweep.plan import PlannedRun
from tfcf.analysis.sweep.slots import Slot
from tfcf.config import dump_config

_RUN_COMMAND = [sys.executable, "-m", "tfcf.run"]


class Job:
    """`process` is None for as long as an earlier process is still training the same run.

    That happens after a sweep was killed outright, since its runs then go on alone.
    """

    def __init__(self, run: PlannedRun, slot: Slot) -> None:
        self.run, self.slot = run, slot
        self.process: subprocess.Popen[bytes] | None = None
        # The config and the log lie beside the run's folder, which only the trainer writes to.
        self._config_file = run.folder.with_name(f".{run.folder.name}.yaml")
        self._config_file.parent.mkdir(parents=True, exist_ok=True)
        self._start_if_free()

    def has_ended(self) -> bool:
        if self.process is not None:
            return self.process.poll() is not None
        if self.run.is_done():
            return True
        self._start_if_free()
        return False

    def kill(self) -> None:
        """Ends whatever is left of the run, its environment workers included."""
        if self.process is None:
            return
        if hasattr(os, "killpg"):
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(self.process.pid, signal.SIGKILL)
        self.process.kill()
        self.process.wait()
        self._config_file.unlink(missing_ok=True)

    @property
    def was_interrupted(self) -> bool:
        """Whether it was ended from outside, so that its settings are not to blame."""
        names = ("SIGINT", "SIGTERM", "SIGHUP", "SIGKILL")
        numbers = [getattr(signal, name) for name in names if hasattr(signal, name)]
        return any(self._status in (-number, 128 + number) for number in numbers)

    def failure(self) -> str | None:
        """Why the run, which has ended, is not done."""
        status = self._status
        if status < 0:
            return f"ended by signal {-status} ({signal.strsignal(-status)})"
        if status == 0:
            return None if self.run.is_done() else "it exited before its last step"
        with self.run.log.open("rb") as log:
            log.seek(max(self._log_start, self.run.log.stat().st_size - 20_000))
            lines = log.read().decode(errors="replace").strip().splitlines()
        messages = [line for line in lines if line.startswith("error: ")] or lines
        reason = f": {messages[-1].removeprefix('error: ')[:300]}" if messages else ""
        return f"exit status {status}{reason}"

    @property
    def _status(self) -> int:
        return self.process.returncode if self.process else 0

    def _start_if_free(self) -> None:
        with self.run.log.open("ab") as log:
            if not _lock(log):
                return
            self._log_start = log.tell()
            self._config_file.write_text(dump_config(self.run.config), encoding="utf-8")
            flags = [f"--config={self._config_file}", f"--out={self.run.folder}"]
            self.process = subprocess.Popen(
                [*_RUN_COMMAND, *flags, *(["--resume"] if self.run.has_begun else [])],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                env=self.slot.environment() | {"PYTHONUNBUFFERED": "1"},
                # Ctrl-C then reaches only the sweep, which asks each run once to stop.
                start_new_session=True,
            )
        if hasattr(psutil.Process, "cpu_affinity"):
            with contextlib.suppress(psutil.NoSuchProcess):
                psutil.Process(self.process.pid).cpu_affinity(self.slot.cores)


def _lock(log: IO[bytes]) -> bool:
    """The run inherits the lock with its output, and so holds it from its start to its exit.

    The lock of the run's folder comes too late for this: only once TensorFlow is imported.
    """
    if sys.platform == "win32":
        return True
    import fcntl

    try:
        fcntl.flock(log, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    except OSError:
        pass  # Some network disks have no such locks. A run then starts without waiting.
    return True
