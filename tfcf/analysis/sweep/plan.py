"""Which runs a sweep consists of, where each goes, and which are done already."""

import hashlib
import itertools
import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tfcf.analysis import records
from tfcf.config import Config, dump_config, load_config, override
from tfcf.config.reading import Document
from tfcf.config.rules import require_env_id
from tfcf.errors import UsageError

_MAX_RUNS = 10_000
_MAX_NAME_LENGTH = 80


@dataclass(frozen=True)
class PlannedRun:
    name: str
    folder: Path
    config: Config

    @property
    def log(self) -> Path:
        return self.folder.with_suffix(".log")

    @property
    def has_begun(self) -> bool:
        return (self.folder / "config.yaml").is_file()

    def is_done(self) -> bool:
        summary = records.read_summary(self.folder) if self.has_begun else {}
        return records.is_done(summary, self.config.train.total_steps)


def plan_runs(
    source: str,
    overrides: Mapping[str, Any],
    grid: Mapping[str, Sequence[Any]],
    seeds: Sequence[int],
    out: Path,
) -> list[PlannedRun]:
    """Checks every run's config, and writes nothing. Each variant's first seed comes first."""
    _check_request(overrides, grid, seeds, out)
    variants: dict[str, Config] = {}
    names_by_text: dict[str, str] = {}
    for values in itertools.product(*grid.values()):
        changes = Document({**overrides, **dict(zip(grid, values, strict=True))})
        changes.places = getattr(overrides, "places", {}) | getattr(grid, "places", {})
        config = require_env_id(load_config(source, changes))
        name, text = _folder_name(config, list(grid)), dump_config(config)
        if text in names_by_text:
            raise UsageError(f"--grid gives the same config twice: {names_by_text[text]}.")
        variants[name], names_by_text[text] = config, name

    return [
        plan_seed(config, seed, name, out) for seed in seeds for name, config in variants.items()
    ]


def plan_seed(variant: Config, seed: int, name: str, out: Path) -> PlannedRun:
    seeding = Document({"seed": seed})
    seeding.places[("seed",)] = "--seeds"
    config, path = override(variant, seeding), Path(name, f"seed-{seed}")
    _require_same_run(out / path, config)
    return PlannedRun(path.as_posix(), out / path, config)


def _check_request(
    overrides: Mapping[str, Any], grid: Mapping[str, Sequence[Any]], seeds: Sequence[int], out: Path
) -> None:
    if "seed" in grid or "seed" in overrides:
        raise UsageError("A sweep takes its seeds from --seeds, not from --grid or --set.")
    for key, values in grid.items():
        if key in overrides:
            raise UsageError(f"{key} is given to both --set and --grid.")
        if not values:
            raise UsageError(f"--grid {key} has no values.")
    if (count := len(seeds) * math.prod(map(len, grid.values()))) > _MAX_RUNS:
        raise UsageError(f"That is {count:,} runs, and a sweep takes at most {_MAX_RUNS:,}.")
    require_folder_for_runs(out)


def require_folder_for_runs(out: Path) -> None:
    if out.exists() and not out.is_dir():
        raise UsageError(f"--out {out} is a file, not a folder.")
    if (out / "config.yaml").exists() and (out / "metrics.jsonl").exists():
        raise UsageError(f"--out {out} is the folder of a single run. Give a new one.")


def _folder_name(config: Config, keys: list[str]) -> str:
    """The same for a variant however the grid is spelt, ordered or later extended."""
    resolved = config.model_dump()
    values = {key: records.value_at(resolved, key) for key in sorted(keys)}
    name = ",".join(f"{key}={records.show_value(value)}" for key, value in values.items())
    # Upper case is unsafe too: some file systems ignore it.
    safe = re.sub(r"[^a-z0-9_.,=+-]+", "-", name.lower())[:_MAX_NAME_LENGTH].rstrip(".-")
    if safe == name and not any(map(_reads_as_another_type, values.values())):
        return name
    return f"{safe}-{hashlib.sha256(repr(values).encode()).hexdigest()[:8]}"


def _reads_as_another_type(value: Any) -> bool:
    return isinstance(value, str) and bool(re.fullmatch(r"[\d.e+-]+|true|false|null", value))


def _require_same_run(folder: Path, config: Config) -> None:
    """Refuses a folder that holds another experiment, which must not pass for this one."""
    if not (folder / "config.yaml").is_file():
        return
    saved = load_config(folder / "config.yaml")
    old, new = records.flatten(saved.model_dump()), records.flatten(config.model_dump())
    free = list(records.INCIDENTAL_KEYS)
    if config.train.total_steps > saved.train.total_steps:
        free.append("train.total_steps")
    for key in new | old:
        if key not in free and old.get(key) != new.get(key):
            was, now = (records.show_value(values.get(key)) for values in (old, new))
            raise UsageError(
                f"{folder} holds a run with {key} = {was}, but this sweep has {now}. "
                "Give another --out, or delete that run."
            )
