"""Finds a config by its path or by its shipped name."""

import os
from pathlib import Path

from tfcf.config.validation import did_you_mean, nearest
from tfcf.errors import UsageError


def shipped_configs() -> dict[str, Path]:
    package = Path(__file__).resolve().parents[1]
    # A wheel has them inside the package, and a checkout beside it.
    folder = package / "configs" if (package / "configs").is_dir() else package.parent / "configs"
    return {path.stem: path for path in sorted(folder.glob("*.yaml"))}


def find_config(source: str | os.PathLike[str]) -> Path:
    path, shipped = Path(source).expanduser(), shipped_configs()
    # A run's folder may well be named after its config.
    if os.fspath(source) in shipped and not os.path.isfile(path):  # noqa: PTH113
        return shipped[os.fspath(source)]
    # Unlike Path's, these functions do not raise on a name that is too long.
    if os.path.lexists(path):
        return path
    neighbours = [str(other) for other in path.parent.glob("*.y*ml")]
    if path.stem in shipped:
        hint = f" For the shipped config, give the bare name: {path.stem}"
    elif close := nearest(path.name, (Path(other).name for other in neighbours)):
        hint = f" Did you mean {str(path.with_name(close))!r}?"
    else:
        hint = did_you_mean(path.stem, shipped) or f" Shipped configs: {', '.join(shipped)}."
    raise UsageError(f"{source}: no such file or shipped config.{hint}")
