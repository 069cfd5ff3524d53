"""Compares runs: one self-contained HTML page, with its figures and numbers beside it."""

import importlib.util
import os
from collections.abc import Sequence
from pathlib import Path

from tfcf.analysis.report.options import Options
from tfcf.errors import UsageError

__all__ = ["Options", "report"]

_EXTRA = ("matplotlib", "scipy", "pylatexenc")


def report(
    folders: Sequence[str | os.PathLike[str]],
    to: str | os.PathLike[str],
    options: Options | None = None,
) -> list[Path]:
    """Reports on every run under `folders`. Returns the files written, the page first."""
    path = Path(to).expanduser()
    if path.suffix.lower() not in (".html", ".htm") or path.is_dir():
        raise UsageError(f"--to {to}: expected the name of an HTML file, such as report.html.")
    if missing := [name for name in _EXTRA if importlib.util.find_spec(name) is None]:
        raise UsageError(
            f"Reports need {' and '.join(missing)}, of the `report` extra: "
            f"pip install {' '.join(missing)}"
        )
    from tfcf.analysis.report.writing import write_report

    return write_report(folders, path, options or Options())
