"""A sweep's progress: bars on a terminal, plain lines elsewhere."""

import contextlib
import time

from rich import progress
from rich.console import Console

from tfcf.analysis import records
from tfcf.analysis.sweep.plan import PlannedRun

_SECONDS_BETWEEN_BARS = 0.5
_SECONDS_BETWEEN_LINES = 60


class Display:
    def __init__(self) -> None:
        self._console = Console(markup=False, highlight=False, emoji=False)
        self._bars = progress.Progress(
            progress.TextColumn("{task.description}", markup=False),
            progress.BarColumn(),
            progress.TaskProgressColumn(),
            progress.TimeRemainingColumn(),
            console=self._console,
            auto_refresh=False,
            transient=True,
        )
        self._active: dict[str, tuple[PlannedRun, progress.TaskID]] = {}
        self._shown_at = time.monotonic()

    def __enter__(self) -> "Display":
        if self._console.is_terminal:
            self._bars.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self._console.is_terminal:
            self._bars.stop()

    def say(self, text: str) -> None:
        # A closed terminal must not keep the runs from saving their checkpoints.
        with contextlib.suppress(OSError):
            self._console.print(text, soft_wrap=True)

    def started(self, run: PlannedRun, resumed: bool) -> None:
        total, steps = run.config.train.total_steps, records.steps_so_far(run.folder)
        self._active[run.name] = run, self._bars.add_task(run.name, total=total, completed=steps)
        if not self._console.is_terminal:
            self.say(f"{run.name}: {'resumed' if resumed else 'started'}")

    def ended(self, run: PlannedRun) -> None:
        self._bars.remove_task(self._active.pop(run.name)[1])

    def refresh(self) -> None:
        on_terminal = self._console.is_terminal
        pause = _SECONDS_BETWEEN_BARS if on_terminal else _SECONDS_BETWEEN_LINES
        if time.monotonic() - self._shown_at < pause:
            return
        self._shown_at = time.monotonic()
        for run, bar in self._active.values():
            steps = records.steps_so_far(run.folder)
            if on_terminal:
                self._bars.update(bar, completed=steps, refresh=True)
            else:
                self.say(f"{run.name}: {steps:,} of {run.config.train.total_steps:,} steps")


def describe_result(run: PlannedRun) -> str:
    summary = records.read_summary(run.folder)
    scores = summary.get("eval") or {}
    parts = [summary["status"]]
    if summary.get("updates") == 0:
        parts.append("NO UPDATE was made")
    if records.is_number(scores.get("return_mean")):
        parts.append(f"return {scores['return_mean']:.2f}")
    if records.is_number(scores.get("win_rate")):
        parts.append(f"win rate {scores['win_rate']:.0%}")
    return ", ".join(parts)
