"""Draws the figures. The only module that needs matplotlib."""

import io
import textwrap
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import matplotlib.style
from matplotlib import ticker
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from tfcf.analysis.report.grouping import Task
from tfcf.analysis.report.measures import AXES, CURVES, FINAL_SCORES, is_share
from tfcf.analysis.report.statistics import Curve

# Okabe and Ito's colours, which colour-blind readers can tell apart.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#444444")
_DASHES: tuple[Any, ...] = ("-", "--", ":", "-.")
_WIDTH = 10.0
_STYLE: dict[Any, Any] = {
    "text.parse_math": False,  # Labels come from users' files.
    "svg.fonttype": "none",
    "svg.hashsalt": "tfcf",
    "font.size": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#9aa3ad",
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#e8ebee",
    "xtick.color": "#57606a",
    "ytick.color": "#57606a",
    "legend.frameon": False,
}

Curves = dict[tuple[str, str], dict[int, Curve]]
"""By (x, y), then by the index of the group."""


@dataclass(frozen=True)
class Picture:
    name: str
    title: str
    svg: bytes
    png: bytes


def draw(task: Task, curves: Curves) -> list[Picture]:
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        # A letter that the font lacks is a box in the PNG. The page and the SVG still show it.
        warnings.filterwarnings("ignore", "Glyph .* missing")
        return list(_pictures(task, curves))


def colour(index: int) -> str:
    return COLOURS[index % len(COLOURS)]


def _pictures(task: Task, curves: Curves) -> Iterator[Picture]:
    if keys := [key for key in FINAL_SCORES if any(group.scores(key) for group in task.groups)]:
        yield _render(_final_scores(task, keys), "final", "Final evaluation")
    for y, title in CURVES.items():
        # A lone evaluation at the end is the final score, which has its own figure.
        if any(len(curve.x) > y.startswith("eval/") for curve in curves["env_steps", y].values()):
            yield _render(_learning_curves(task, curves, y), y.replace("/", "_"), title)


def _line_style(index: int) -> dict[str, Any]:
    return {"color": colour(index), "linestyle": _DASHES[index // len(COLOURS) % len(_DASHES)]}


def _learning_curves(task: Task, curves: Curves, y: str) -> Figure:
    labels = [_wrap(group.label, 100) for group in task.groups]
    columns = max(1, min(len(labels), 110 // (max(map(len, labels)) + 8)))
    rows = -(-sum(label.count("\n") + 1 for label in labels) // columns)
    figure = Figure(figsize=(_WIDTH, 3.2 + 0.22 * rows), layout="constrained")
    for axes, x in zip(figure.subplots(1, 2, sharey=True), AXES, strict=True):
        end = max((curve.x[-1] for curve in curves[x, y].values()), default=0)
        unit, scale = ("h", 3600) if end > 10_800 else ("min", 60) if end > 180 else ("s", 1)
        for index, curve in curves[x, y].items():
            at = [value / scale for value in curve.x] if x == "wall_seconds" else curve.x
            middle, low, high = zip(*((e.iqm, e.low, e.high) for e in curve.estimates), strict=True)
            marker = "o" if len(at) <= 3 else ""
            axes.plot(at, middle, linewidth=1.7, marker=marker, markersize=4, **_line_style(index))
            if curve.runs > 1:
                axes.fill_between(at, low, high, color=colour(index), alpha=0.16, linewidth=0)
        axes.set_xlim(left=0)
        axes.set_xlabel(f"{AXES[x]} ({unit})" if x == "wall_seconds" else AXES[x])
    figure.axes[0].xaxis.set_major_formatter(ticker.EngFormatter(sep=""))
    figure.axes[0].set_ylabel(CURVES[y])
    if is_share(y):
        figure.axes[0].set_ylim(-0.02, 1.02)
        figure.axes[0].yaxis.set_major_formatter(ticker.PercentFormatter(1))
    handles = [Line2D([], [], linewidth=2.5, **_line_style(i)) for i in range(len(labels))]
    # Some versions of matplotlib drop a label that begins with an underscore.
    spaced = [f" {label}" for label in labels]
    figure.legend(handles, spaced, loc="outside lower center", ncols=columns)
    return figure


def _final_scores(task: Task, keys: list[str]) -> Figure:
    labels = [_wrap(group.label, 40) for group in task.groups]
    row_height = 0.16 + 0.18 * max(label.count("\n") + 1 for label in labels)
    figure = Figure(figsize=(_WIDTH, 0.8 + row_height * len(labels)), layout="constrained")
    panels = figure.subplots(1, len(keys), sharey=True, squeeze=False)[0]
    for axes, key in zip(panels, keys, strict=True):
        for row, group in enumerate(task.groups):
            if not (found := group.estimate(key)):
                continue
            if found.low is not None and found.high is not None:
                axes.barh(
                    row, found.high - found.low, 0.55, found.low, color=colour(row), alpha=0.25
                )
            scores = group.scores(key)
            axes.plot(scores, [row] * len(scores), "o", color=colour(row), markersize=3.5)
            axes.vlines(found.iqm, row - 0.3, row + 0.3, color=colour(row), linewidth=2.5)
        axes.use_sticky_edges = False
        axes.set_xlabel(FINAL_SCORES[key])
        axes.grid(False, axis="y")
        axes.tick_params(axis="y", length=0, labelcolor="black")
        if is_share(key):
            axes.set_xlim(-0.02, 1.02)
            axes.xaxis.set_major_formatter(ticker.PercentFormatter(1))
    panels[0].set_yticks(range(len(labels)), labels)
    panels[0].set_ylim(len(labels) - 0.4, -0.6)
    return figure


def _wrap(label: str, width: int) -> str:
    return textwrap.fill(label, width, max_lines=4, placeholder="...")


def _render(figure: Figure, name: str, title: str) -> Picture:
    svg, png = io.BytesIO(), io.BytesIO()
    figure.savefig(svg, format="svg", metadata={"Date": None})
    figure.set_layout_engine("none")  # The layout is the slow part, and is the same again.
    figure.savefig(png, format="png", dpi=150)
    return Picture(name, title, svg.getvalue(), png.getvalue())
