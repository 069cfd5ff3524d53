"""The command line: flags in, messages and an exit status out."""

import logging
import sys
from collections.abc import Sequence

import absl.flags
import absl.logging

from tfcf.cli.flags import parse_flags
from tfcf.errors import RunError, UsageError

__all__ = ["main"]


def main(argv: Sequence[str] | None = None) -> int:
    """Runs a command and returns its exit status: 2 for a user's mistake, 1 for a failure."""
    try:
        flags = parse_flags(sys.argv[1:] if argv is None else argv)
        _log_plainly()
        flags.command(flags)
    except (UsageError, RunError, OSError) as error:
        print(f"error: {_describe(error)}", file=sys.stderr)
        return 2 if isinstance(error, UsageError) else 1
    except KeyboardInterrupt:
        return 130
    return 0


def _describe(error: Exception) -> str:
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    return str(error)


class _PlainFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return f"{record.levelname.lower()}: {super().format(record)}"


def _log_plainly() -> None:
    absl.logging.use_absl_handler()
    absl.logging.get_absl_handler().setFormatter(_PlainFormatter())
    # absl shows notes by default, and most of them are TensorFlow's.
    if not absl.flags.FLAGS["verbosity"].present:
        absl.logging.set_verbosity(absl.logging.WARNING)
