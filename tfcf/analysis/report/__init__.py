"""Compares runs: one self-contained HTML page, with its figures and numbers beside it."""

from tfcf.analysis.report.writing import report

__all__ = ["report"]
