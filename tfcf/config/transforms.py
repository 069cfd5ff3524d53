"""The options under `replay.counterfactual`, kept apart so that they load without TensorFlow."""

from typing import Annotated, Literal

from pydantic import Field

from tfcf.config.section import Count, Positive, Section, Weight

Stage = Literal["insert", "sample"]
Feeds = Literal["critic", "all"]


class Placement(Section):
    """What every transform takes. A key that is left out keeps the transform's own default."""

    stage: Stage | None = None
    feeds: Feeds | None = None
    weight: Positive | None = None


class BranchOptions(Placement):
    actions: Literal["all"] | Count = 4
    depth: Annotated[int, Field(ge=1, le=10_000)] = 1


class SymmetryOptions(Placement):
    use: Annotated[list[str], Field(min_length=1)] | None = None
    copies: Annotated[int, Field(ge=1, le=64)] = 1
    consistency: Weight = 0.0


class FingerprintOptions(Section):
    """It has none."""


class ImportanceOptions(Section):
    low: Positive = 0.01
    high: Positive = 2.0


BUILT_IN: dict[str, type[Section]] = {
    "branch": BranchOptions,
    "symmetry": SymmetryOptions,
    "fingerprint": FingerprintOptions,
    "importance": ImportanceOptions,
}
