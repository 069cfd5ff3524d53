"""The HTML page. Figures go in as images, so nothing in a label can act as markup."""

import base64
import html
from collections.abc import Iterable, Sequence
from importlib import resources

from tfcf.analysis import records
from tfcf.analysis.report import statistics
from tfcf.analysis.report.figures import Picture, colour
from tfcf.analysis.report.grouping import Group, Task, printable
from tfcf.analysis.report.measures import COSTS, FINAL_SCORES, is_share

_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
_METHOD = f"""Lines and scores are interquartile means over seeds: the mean without the lowest and
highest quarter, which below four runs is the plain mean. Bands and brackets are 95% percentile
bootstrap intervals from {statistics.RESAMPLES:,} resamples; with only a few runs they are too
narrow. Dots are single runs. A curve spans only the steps or time that all of its runs cover."""


def page(tasks: Sequence[Task], pictures: Sequence[list[Picture]], notes: Sequence[str]) -> str:
    style = resources.files(__package__).joinpath("page.css").read_text(encoding="utf-8")
    runs = _counted(sum(len(task.runs) for task in tasks), "run")
    links = [f'<a href="#task-{i}">{_text(task.title)}</a>' for i, task in enumerate(tasks)]
    remarks = "".join(f"<li>{_text(note)}</li>" for note in notes)
    return f"""<!doctype html>
<html lang="en"><head><meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="{_POLICY}">
<title>tfcf report</title><style>{style}</style></head>
<body><header><h1>{runs} on {_counted(len(tasks), "task")}</h1><p>{_METHOD}</p>
<nav>{"".join(links) if len(tasks) > 1 else ""}</nav></header>
{f'<ul class="note">{remarks}</ul>' if notes else ""}
{"".join(_section(i, task, pictures[i]) for i, task in enumerate(tasks))}
</body></html>
"""


def _section(index: int, task: Task, pictures: list[Picture]) -> str:
    parts = [f"<h2>{_text(task.title)}</h2>"]
    notes = dict.fromkeys(str(run.summary["note"]) for run in task.runs if run.summary.get("note"))
    parts += [f'<p class="note">{_text(note)}</p>' for note in notes]
    parts.append(_final_table(task))
    for picture in pictures:
        image = f"data:image/svg+xml;base64,{base64.b64encode(picture.svg).decode()}"
        parts.append(f'<h3>{picture.title}</h3><img alt="{picture.title}" src="{image}">')
    if task.differences:
        parts.append(_details("Settings that differ", _settings_table(task)))
    parts.append(_details("Runs", _runs_table(task)))
    return f'<section id="task-{index}">' + "\n".join(parts) + "</section>\n"


def _final_table(task: Task) -> str:
    titles = FINAL_SCORES | COSTS
    keys = [key for key in titles if any(group.scores(key) for group in task.groups)]
    rows = [
        [
            f'<i style="background:{colour(index)}"></i>{_text(group.label)}',
            str(len(group.runs)),
            *(_score(group, key) for key in keys),
        ]
        for index, group in enumerate(task.groups)
    ]
    return _table(["Group", "Runs", *(titles[key] for key in keys)], rows)


def _score(group: Group, key: str) -> str:
    found = group.estimate(key)
    if not found or key in COSTS:
        return _number(found.iqm if found else None, key)
    interval = f" <small>[{_number(found.low, key)}, {_number(found.high, key)}]</small>"
    return f"<b>{_number(found.iqm, key)}</b>{'' if found.low is None else interval}"


def _settings_table(task: Task) -> str:
    configs = [group.runs[0].config for group in task.groups]
    rows = [
        [_text(key), *(_text(records.show_value(config.get(key, ""))) for config in configs)]
        for key in task.differences
    ]
    return _table(["Key", *(_text(group.label) for group in task.groups)], rows)


def _runs_table(task: Task) -> str:
    scores = {
        k: title for k, title in FINAL_SCORES.items() if any(g.scores(k) for g in task.groups)
    }
    rows = [
        [
            _text(run.folder),
            _text(run.config.get("seed")),
            _text(run.summary["status"] if run.done else "unfinished"),
            *(_number(run.final(key), key) for key in scores),
        ]
        for run in task.runs
    ]
    return _table(["Folder", "Seed", "Status", *scores.values()], rows)


def _number(value: float | None, key: str) -> str:
    if value is None:
        return "&ndash;"
    if is_share(key):
        return f"{value:.1%}"
    if key in COSTS:
        return f"{value:,.0f}"
    return f"{value:.3g}" if abs(value) < 0.1 else f"{value:,.2f}"


def _table(head: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    def row(tag: str, cells: Sequence[str]) -> str:
        return "<tr>" + "".join(f"<{tag}>{cell}</{tag}>" for cell in cells) + "</tr>\n"

    body = "".join(row("td", cells) for cells in rows)
    return f'<div class="table"><table>{row("th", head)}{body}</table></div>'


def _details(title: str, content: str) -> str:
    return f"<details><summary>{title}</summary>{content}</details>"


def _counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


def _text(value: object) -> str:
    return html.escape(printable(value))
