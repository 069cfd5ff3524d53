"""Scores from papers, which a report draws as reference lines."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import ConfigDict, Field

from tfcf.analysis import records
from tfcf.config.reading import read_yaml
from tfcf.config.section import Section, Share
from tfcf.config.validation import refusal, validate

SHIPPED = Path(__file__).with_name("published.yaml")


class Published(Section):
    model_config = ConfigDict(str_min_length=1)

    label: str
    source: str
    """Where the figure is from, and how it was measured."""
    env: dict[str, Any] = Field(min_length=1)
    """It is shown with the runs whose `env` section has these values, and no other `kwargs`."""
    return_mean: float | None = None
    win_rate: Share | None = None

    def is_of(self, config: Mapping[str, Any]) -> bool:
        wanted = records.flatten(self.env, "env.")
        keys = [*wanted, *(key for key in config if key.startswith("env.kwargs."))]
        return all(config.get(key) == wanted.get(key) for key in keys)

    def score(self, key: str) -> float | None:
        return {"eval.return_mean": self.return_mean, "eval.win_rate": self.win_rate}.get(key)


class _File(Section):
    scores: list[Published]


def read_published(source: str | None) -> list[Published]:
    """The shipped scores, unless `source` is a file or `none`."""
    if source == "none":
        return []
    path = Path(source).expanduser() if source else SHIPPED
    document = read_yaml(path)
    scores = validate(_File, document, path).scores
    for index, entry in enumerate(scores):
        if entry.return_mean is None and entry.win_rate is None:
            raise refusal([(("scores", index), "give return_mean or win_rate.")], document, path)
    return scores
