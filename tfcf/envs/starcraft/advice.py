"""The steps that mend each mistake that the game side can report."""

import difflib
from typing import Any

from tfcf.envs.battle.maps import map_names
from tfcf.errors import UsageError

_REPOSITORIES = {
    "starcraft2": "oxwhirl/smac",
    "smacv2": "oxwhirl/smacv2",
    "smaclite": "uoe-agents/smaclite",
}
_MAPS = {
    "starcraft2": "https://github.com/oxwhirl/smac/releases/download/v0.1-beta1/SMAC_Maps.zip",
    "smacv2": "SMAC_Maps.zip from https://github.com/oxwhirl/smacv2/releases/tag/maps",
}


def usage_error(kind: str, details: Any, settings: dict[str, Any], python: str) -> UsageError:
    backend = settings["backend"]
    if kind == "no_package":
        problem = f"{python} cannot import the backend ({details}). {_install(backend)}"
    elif kind == "wrong_package":
        problem = (
            f"the `smac` that {python} imports, in {details}, has no `smac.env`. `pip install "
            "smac` gives SMAC3, an unrelated optimiser, and not the StarCraft Multi-Agent "
            f"Challenge. {_install(backend)}"
        )
    elif kind == "no_game":
        problem = (
            f"StarCraft II was not found ({details}).\n"
            "  1. Download it: https://github.com/Blizzard/s2client-proto#downloads on Linux, "
            "Battle.net on macOS.\n"
            "  2. Unpack it as ~/StarCraftII, or set SC2PATH to its folder.\n"
            f"  3. {_get_maps(backend)}\n"
            "env.backend: builtin needs no game."
        )
    elif kind == "no_map_file":
        problem = f"StarCraft II lacks the map's file ({details}). {_get_maps(backend)}"
    elif kind == "unknown_map":
        if backend == "smacv2":  # It lists SMAC's own maps too, but cannot play them.
            details = [name for name in details if name not in map_names()]
        problem = f"it has no map {settings['map']!r}.{_nearest(settings['map'], details)}"
        problem += f" Set env.map to one of {', '.join(details)}." if details else ""
    else:
        error, known = details
        hints = [_nearest(key, known) for key in settings["kwargs"] if key not in known]
        problem = f"it refused env.kwargs: {error}.{''.join(hints)}"
    return UsageError(f"env.backend {backend}: {problem}")


def _install(backend: str) -> str:
    folder = f"~/{backend}-venv"
    source = f"https://github.com/{_REPOSITORIES[backend]}.git"
    steps = [f"python3.10 -m venv {folder}", f"{folder}/bin/pip install git+{source}"]
    why = "" if backend == "smaclite" else ", since its protobuf cannot live beside TensorFlow's"
    lines = "".join(f"\n  {step}" for step in steps)
    return (
        f"Install it in an environment of its own{why}:{lines}\n"
        f"Then add --set env.python={folder}/bin/python"
    )


def _get_maps(backend: str) -> str:
    return (
        f"Download {_MAPS[backend]} and unpack it so that the .SC2Map files lie in the game's "
        "Maps/SMAC_Maps folder."
    )


def _nearest(name: str, known: list[str]) -> str:
    close = difflib.get_close_matches(name, known, n=1)
    return f" Did you mean {close[0]!r}?" if close else ""
