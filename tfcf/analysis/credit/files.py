"""An audit's numbers as CSV, and its figures as files for a paper."""

import csv
import io
import warnings
from typing import Any

import matplotlib.style
import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from tfcf.analysis.credit.audit import Audit

_STYLE: dict[Any, Any] = {
    "text.parse_math": False,  # Agents' names are the user's.
    "pdf.fonttype": 42,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
}
_TRUTH, _ESTIMATE = "Credit from roll-outs", "Learner's estimate"
_MOST_NAMED = 10


def files(audit: Audit, correlation: float | None) -> dict[str, bytes]:
    """Each file's content, by the ending of its name."""
    found = {".csv": _table(audit)}
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figures = {"episode": _episode(audit)}
        if audit.critic is not None:
            figures["agreement"] = _agreement(audit, audit.critic, correlation)
        for name, figure in figures.items():
            for kind in ("pdf", "png"):
                file = io.BytesIO()
                figure.savefig(file, format=kind, dpi=150)
                found[f"-{name}.{kind}"] = file.getvalue()
    return found


def _table(audit: Audit) -> bytes:
    """A line for each agent that acted in each audited step."""
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(["episode", "step", "agent", "action", "reward", "credit", "error", "estimate"])
    for m in np.lexsort((audit.times, audit.episodes)):
        for n in np.flatnonzero(audit.acting[m]):
            name = audit.spec.agents[n].name
            # A spreadsheet would run text that begins like a formula.
            name = f"'{name}" if name.lstrip().startswith(("=", "+", "-", "@")) else name
            action = " ".join(f"{value:.7g}" for value in np.ravel(audit.actions[m, n]))
            numbers = [audit.rewards[m], audit.credit[m, n], audit.error[m, n]]
            estimate = "" if audit.critic is None else f"{audit.critic[m, n]:.7g}"
            about = [audit.episodes[m], audit.times[m], name, action]
            writer.writerow([*about, *(f"{value:.7g}" for value in numbers), estimate])
    return text.getvalue().encode()


def _episode(audit: Audit) -> Figure:
    """Episode 0, with a panel for each agent."""
    count = audit.spec.num_agents
    columns = -(-count // 6)
    rows = -(-count // columns)
    figure = Figure((max(6.0, 3.0 * columns), 1.0 + 1.2 * rows), layout="constrained")
    panels = figure.subplots(rows, columns, sharex=True, sharey=True, squeeze=False).ravel()
    for n, (agent, panel) in enumerate(zip(audit.spec.agents, panels, strict=False)):
        steps = np.flatnonzero(audit.acting[: audit.shown, n])
        margin = {"yerr": 2 * audit.error[steps, n], "error_kw": {"linewidth": 0.7}}
        panel.bar(steps, audit.credit[steps, n], color="#56b4e9", label=_TRUTH, **margin)
        if audit.critic is not None:
            panel.plot(steps, audit.critic[steps, n], ".", color="#d55e00", label=_ESTIMATE)
        panel.axhline(0, color="#9aa3ad", linewidth=0.7)
        panel.set_title(agent.name, loc="left", fontsize=10)
        panel.xaxis.set_major_locator(MaxNLocator(integer=True))
    for unused in panels[count:]:
        unused.set_visible(False)
    figure.supxlabel("Step of the episode", fontsize=10)
    figure.supylabel("Credit (discounted return)", fontsize=10)
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside upper right", ncols=2)
    return figure


def _agreement(audit: Audit, estimates: np.ndarray, correlation: float | None) -> Figure:
    figure = Figure((4.5, 4.5), layout="constrained")
    panel = figure.subplots()
    points = [
        panel.scatter(audit.credit[acting, n], estimates[acting, n], 9, alpha=0.6, linewidths=0)
        for n, acting in enumerate(audit.acting.T)
    ]
    panel.axline((0, 0), slope=1, color="#9aa3ad", linestyle="--", linewidth=0.8)
    panel.set(xlabel=_TRUTH, ylabel=_ESTIMATE)
    if correlation is not None:
        panel.set_title(f"r = {correlation:.2f}", loc="left")
    if len(points) <= _MOST_NAMED:  # Beyond that, the colours repeat.
        panel.legend(points, [agent.name for agent in audit.spec.agents], markerscale=2)
    return figure
