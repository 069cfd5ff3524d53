"""Reads the values of flags."""

import argparse
import re
from collections.abc import Sequence

from tfcf.config.reading import Document, read_value
from tfcf.errors import UsageError

_MAX_SEEDS = 10_000


def count(text: str) -> int:
    try:
        number = float(text)
    except ValueError:
        number = 0.0
    if number < 1 or not number.is_integer():
        raise argparse.ArgumentTypeError(f"expected a whole number of 1 or more, but got {text!r}")
    return int(number)


def seeds(text: str) -> list[int]:
    found: list[int] = []
    for part in text.strip("[], ").split(","):
        match = re.fullmatch(r"(\d{1,10})(?:-(\d{1,10}))?", part.strip())
        span = range(int(match[1]), int(match[2] or match[1]) + 1) if match else range(0)
        if not span:
            raise argparse.ArgumentTypeError(f"expected seeds like 0,1,2 or 0-4, but got {text!r}")
        if len(found) + len(span) > _MAX_SEEDS:
            raise argparse.ArgumentTypeError(f"{text!r} is over {_MAX_SEEDS:,} seeds")
        found += span
    if len(set(found)) < len(found):
        raise argparse.ArgumentTypeError(f"{text!r} repeats a seed")
    return found


def overrides(assignments: Sequence[str]) -> Document:
    """The values of `--set`. Of two for one key the last counts, so a script's can be amended."""
    found = Document()
    for assignment in assignments:
        key, text = _split(assignment, "--set", "train.total_steps=1e6")
        found.pop(key, None)
        found[key] = read_value(text, f"--set {key}")
        found.places[(key,)] = "--set"
    return found


def grid(assignments: Sequence[str]) -> Document:
    """The values of `--grid`, as a list for each key."""
    found = Document()
    for assignment in assignments:
        key, text = _split(assignment, "--grid", "learner.name=coma,iac")
        if key in found:
            raise UsageError(f"--grid {key} is given twice. List all of its values in one.")
        # As a YAML list, a value may itself hold commas: [],[branch,symmetry]
        found[key] = read_value(f"[{text}]", f"--grid {key}")
        found.places[(key,)] = "--grid"
    return found


def _split(assignment: str, flag: str, example: str) -> tuple[str, str]:
    key, equals, text = assignment.partition("=")
    if not equals or not all(key.strip().split(".")):
        raise UsageError(
            f"{flag} {assignment!r}: expected KEY=VALUE without spaces, as in {flag} {example}."
        )
    return key.strip(), text.strip()
