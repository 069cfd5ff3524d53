"""Writes CSV in which a user's text stays text."""

import csv
import io
from collections.abc import Iterable
from typing import Any

from tfcf.analysis.records import printable


def csv_bytes(rows: Iterable[list[Any]]) -> bytes:
    text = io.StringIO()
    csv.writer(text).writerows([_cell(value) for value in row] for row in rows)
    return text.getvalue().encode()


def _cell(value: Any) -> str:
    if value is None:
        return ""
    if isinstance(value, int | float):
        return f"{value:.12g}"
    # A spreadsheet would run text that begins like a formula.
    text = printable(value)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text
