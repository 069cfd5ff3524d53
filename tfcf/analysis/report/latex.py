"""The report's tables as LaTeX, for a paper to `\\input`."""

from collections.abc import Mapping, Sequence

from pylatexenc.latexencode import unicode_to_latex

from tfcf.analysis.records import printable
from tfcf.analysis.report.comparison import AGGREGATES, Comparison
from tfcf.analysis.report.grouping import Task
from tfcf.analysis.report.measures import NORMALISED, show_number
from tfcf.analysis.report.statistics import Estimate

_FINAL = "Interquartile means over seeds, with 95% bootstrap intervals."
_AGGREGATE = "Aggregates over tasks and seeds, with 95% stratified bootstrap intervals."
_NONE = "--"


def final_table(tasks: Sequence[Task], titles: Mapping[str, str]) -> bytes:
    keys = [key for key in titles if any(task.has_score(key) for task in tasks)]
    blocks = {}
    for task in tasks:
        rows = [
            [_text(group.label), str(len(group.runs))]
            + [_estimate(group.estimate(key), key) for key in keys]
            for group in task.groups
        ]
        rows += [
            [_text(entry.label), _NONE] + [_number(entry.score(key), key) for key in keys]
            for entry in task.published
        ]
        blocks[task.title] = rows
    return _tabular(_FINAL, ["Method", "Seeds", *(titles[key] for key in keys)], blocks)


def aggregate_table(comparisons: Sequence[Comparison]) -> bytes:
    blocks = {
        comparison.title: [
            [_text(label), *(_estimate(found, NORMALISED) for found in row.values())]
            for label, row in comparison.aggregates.items()
        ]
        for comparison in comparisons
    }
    return _tabular(_AGGREGATE, ["Method", *AGGREGATES], blocks)


def _tabular(about: str, head: Sequence[str], blocks: Mapping[str, list[list[str]]]) -> bytes:
    lines = [
        f"% {about} Needs \\usepackage{{booktabs}}.",
        rf"\begin{{tabular}}{{l{'r' * (len(head) - 1)}}}",
        r"\toprule",
        " & ".join(map(_text, head)) + r" \\",
    ]
    for title, rows in blocks.items():
        lines += [r"\midrule", rf"\multicolumn{{{len(head)}}}{{l}}{{\itshape{_text(title)}}} \\"]
        lines += [" & ".join(row) + r" \\" for row in rows]
    return "\n".join([*lines, r"\bottomrule", r"\end{tabular}", ""]).encode()


def _estimate(found: Estimate | None, key: str) -> str:
    if found is None or found.low is None:
        return _number(found.value if found else None, key)
    interval = f"[{_number(found.low, key)}, {_number(found.high, key)}]"
    return rf"{_number(found.value, key)} {{\scriptsize {interval}}}"


def _number(value: float | None, key: str) -> str:
    if value is None:
        return _NONE
    return show_number(value, key).replace("%", r"\%").replace("-", "$-$")


def _text(text: str) -> str:
    """In braces, since the `\\\\` of the row before would take a `[` or `*` for its own."""
    escaped = unicode_to_latex(printable(text), unknown_char_warning=False)
    return "{" + escaped.replace("|", r"\textbar{}").replace("--", "-{}-") + "}"
