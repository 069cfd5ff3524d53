"""Runs each config on each set-up, and prints the report line by line."""

import tempfile
import textwrap
from collections.abc import Mapping, Sequence
from pathlib import Path

from tfcf.config import Config
from tfcf.doctor.comparison import (
    LEAST_SAME_STEPS,
    MOST_WEIGHT_ERROR,
    Record,
    compare,
    has_learnt,
)
from tfcf.doctor.machine import describe_software, find_devices
from tfcf.doctor.setups import REFERENCE, Setup, comparable, setups_for, short_run
from tfcf.errors import RunError

_ROW = "  {:<16}{:>10}{:>10}{:>14}{:>12}  {}"


def doctor(configs: Mapping[str, Config]) -> None:
    """Raises `RunError` after the report if any run failed or differed from the reference."""
    _say(*describe_software())
    devices = find_devices()
    _say(*devices.lines, "")
    setups = setups_for(devices.gpus)
    _say(
        f"A run passes if each variable's change is within {MOST_WEIGHT_ERROR:.0%} of the "
        f"reference's, and {LEAST_SAME_STEPS:.0%} of its first steps are the same.",
        _ROW.format("", "Start-up", "Steps/s", "Weight error", "Same steps", "").rstrip(),
    )
    failed = []
    for name, config in configs.items():
        _say(name)
        with tempfile.TemporaryDirectory(prefix="tfcf-doctor-") as folder:
            config = comparable(config, max(setup.replicas for setup in setups))
            failed += [f"{name} on {s.name}" for s in _failures(config, setups, Path(folder))]
    if failed:
        raise RunError(f"These failed: {'; '.join(failed)}. Paste the above into a bug report.")
    _say("", "Every comparison passed." + ("" if devices.gpus else " No GPU took part."))


def _failures(config: Config, setups: Sequence[Setup], folder: Path) -> list[Setup]:
    try:
        reference = short_run(config, REFERENCE, folder)
        if not has_learnt(reference):
            raise RunError("No weight changed, so there is nothing to compare.")
    except RunError as error:
        _say_failed(REFERENCE, error)
        return [REFERENCE]
    _say(_ROW.format(REFERENCE.name, *_times(reference), "", "", "reference"))
    return [setup for setup in setups if not _agrees(config, setup, folder, reference)]


def _agrees(config: Config, setup: Setup, folder: Path, reference: Record) -> bool:
    try:
        record = short_run(config, setup, folder)
    except RunError as error:
        _say_failed(setup, error)
        return False
    found = compare(record, reference)
    figures = *_times(record), f"{found.weight_error:.3%}", f"{found.same_steps:.1%}"
    _say(_ROW.format(setup.name, *figures, "FAILED" if found.faults else "ok"))
    _say(*(f"    {fault}" for fault in found.faults))
    return not found.faults


def _times(record: Record) -> tuple[str, str]:
    return f"{record['startup_seconds']:.0f} s", f"{record['steps_per_second']:,.0f}"


def _say_failed(setup: Setup, error: RunError) -> None:
    _say(_ROW.format(setup.name, "", "", "", "", "FAILED"), textwrap.indent(str(error), "    "))


def _say(*lines: str) -> None:
    for line in lines:
        print(line, flush=True)
