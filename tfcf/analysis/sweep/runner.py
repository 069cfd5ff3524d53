"""Starts a sweep's runs, watches them, and leaves no process behind."""

import contextlib
import os
import signal
import subprocess
import sys
import threading
import time
from collections import deque
from collections.abc import Iterator, Sequence
from pathlib import Path

import filelock
import psutil

from tfcf.analysis import records
from tfcf.analysis.sweep.display import Display
from tfcf.analysis.sweep.plan import PlannedRun
from tfcf.analysis.sweep.slots import Machine, Slot, make_slots
from tfcf.config import dump_config
from tfcf.errors import UsageError

_RUN_COMMAND = [sys.executable, "-m", "tfcf.run"]
_POLL_SECONDS = 0.1
_SECONDS_TO_SAVE = 120


def run_all(runs: Sequence[PlannedRun], out: Path, jobs: int | None = None) -> list[PlannedRun]:
    """Starts or resumes the runs that are not done, and returns those that failed."""
    waiting = deque(run for run in runs if not run.done)
    replicas = [run.config.distribute.replicas for run in waiting]
    gpus_per_run = max((count for count in replicas if count != "auto"), default=1)
    free = make_slots(Machine.detect(), len(waiting), jobs, gpus_per_run)
    active: list[_Job] = []
    failed = []
    with _exclusive(out), _exit_on_signals(), Display(runs, len(free)) as display:
        try:
            while waiting or active:
                while waiting and free:
                    active.append(_Job(waiting.popleft(), free.pop(0)))
                    display.started(active[-1].run, active[-1].resumes)
                time.sleep(_POLL_SECONDS)
                for job in [job for job in active if job.process.poll() is not None]:
                    job.kill()
                    active.remove(job)
                    free.append(job.slot)
                    if failure := job.failure():
                        failed.append(job.run)
                    display.ended(job.run, failure)
                display.refresh()
        finally:
            _stop(active, display)
    return failed


class _Job:
    """One run's process."""

    def __init__(self, run: PlannedRun, slot: Slot) -> None:
        self.run, self.slot = run, slot
        self.resumes = (run.folder / "config.yaml").is_file()
        # The config and the log lie beside the run's folder, which only the trainer writes to.
        self._config_file = run.folder.with_name(f".{run.folder.name}.yaml")
        self._config_file.parent.mkdir(parents=True, exist_ok=True)
        self._config_file.write_text(dump_config(run.config), encoding="utf-8")
        flags = [f"--config={self._config_file}", f"--out={run.folder}"]
        with run.log.open("ab") as log:
            self._log_start = log.tell()
            self.process = subprocess.Popen(
                [*_RUN_COMMAND, *flags, *(["--resume"] if self.resumes else [])],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                env=slot.environment() | {"PYTHONUNBUFFERED": "1"},
                # Ctrl-C then reaches only the sweep, which asks each run once to stop.
                start_new_session=True,
            )
        if hasattr(psutil.Process, "cpu_affinity"):
            with contextlib.suppress(psutil.NoSuchProcess):
                psutil.Process(self.process.pid).cpu_affinity(slot.cores)

    def kill(self) -> None:
        """Ends whatever is left of the run, its environment workers included."""
        if hasattr(os, "killpg"):
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(self.process.pid, signal.SIGKILL)
        self.process.kill()
        self.process.wait()
        self._config_file.unlink(missing_ok=True)

    def failure(self) -> str | None:
        """Why the run, which has ended, is not done."""
        status = self.process.returncode
        if status < 0:
            return f"ended by signal {-status} ({signal.strsignal(-status)})"
        if status == 0:
            summary = records.read_summary(self.run.folder)
            done = records.is_done(summary, self.run.config.train.total_steps)
            return None if done else "it exited before its last step"
        with self.run.log.open("rb") as log:
            log.seek(max(self._log_start, self.run.log.stat().st_size - 20_000))
            lines = log.read().decode(errors="replace").strip().splitlines()
        messages = [line for line in lines if line.startswith("error: ")] or lines
        reason = f": {messages[-1].removeprefix('error: ')[:300]}" if messages else ""
        return f"exit status {status}{reason}"


def _stop(jobs: list[_Job], display: Display) -> None:
    try:
        for job in jobs:
            job.process.terminate()
        if jobs:
            display.say("Stopping: the runs are saving checkpoints. The same command resumes them.")
        deadline = time.monotonic() + _SECONDS_TO_SAVE
        for job in jobs:
            with contextlib.suppress(subprocess.TimeoutExpired):
                job.process.wait(max(0, deadline - time.monotonic()))
    finally:
        # A second Ctrl-C comes straight here.
        for job in jobs:
            job.kill()


@contextlib.contextmanager
def _exclusive(out: Path) -> Iterator[None]:
    out.mkdir(parents=True, exist_ok=True)
    try:
        lock = filelock.FileLock(out / ".sweep.lock").acquire(timeout=0)
    except filelock.Timeout as error:
        raise UsageError(f"Another sweep is running in {out}.") from error
    with lock:
        yield


@contextlib.contextmanager
def _exit_on_signals() -> Iterator[None]:
    """Makes `kill` and a closed terminal unwind the stack, as Ctrl-C does."""
    names = ("SIGTERM", "SIGHUP") if threading.current_thread() is threading.main_thread() else ()
    numbers = [getattr(signal, name) for name in names if hasattr(signal, name)]
    # Under nohup, a hang-up is to stay ignored.
    numbers = [number for number in numbers if signal.getsignal(number) == signal.SIG_DFL]
    for number in numbers:
        signal.signal(number, lambda received, _: sys.exit(128 + received))
    try:
        yield
    finally:
        for number in numbers:
            signal.signal(number, signal.SIG_DFL)
