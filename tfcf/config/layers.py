"""Lays a file and its overrides on top of each other, keeping the place of every key."""

from collections.abc import Mapping
from typing import Any

from tfcf.config.reading import Document, KeyPath
from tfcf.config.schema import Config
from tfcf.config.spelling import annotation_under, model_of, respell
from tfcf.config.validation import refusal

SECTIONS = [name for name, field in Config.model_fields.items() if model_of(field.annotation)]


def add_layer(document: Document, layer: Mapping[str, Any], source: str) -> set[KeyPath]:
    """Writes `layer`, whose keys may be dotted, into `document`; returns the paths that it set.

    Sections merge key by key. Any other value replaces the one before.
    """
    places: dict[KeyPath, str] = getattr(layer, "places", {})
    written: set[KeyPath] = set()
    for key, value in layer.items():
        place = places.get((key,), source)
        path, annotation = _resolve(str(key))
        value = respell(annotation, value)
        leaves = {path: value}
        if key in SECTIONS and isinstance(value, dict):
            leaves = {(key, name): item for name, item in value.items()}
        for leaf, item in leaves.items():
            if leaf in written:
                raise refusal([(leaf, "this key is set twice.")], None, place)
            written.add(leaf)
            _assign(document, leaf, item, place)
        document.places |= {(*path, *at[1:]): text for at, text in places.items() if at[0] == key}
    return written


def _resolve(dotted_key: str) -> tuple[KeyPath, Any]:
    annotation: Any = Config
    path = tuple(int(part) if part.isdecimal() else part for part in dotted_key.split("."))
    for part in path:
        annotation = annotation_under(annotation, part)
    return path, annotation


def _assign(document: Document, path: KeyPath, value: Any, place: str) -> None:
    parent: Any = document
    for depth, part in enumerate(path):
        name = ".".join(map(str, path[:depth]))
        if not isinstance(parent, dict | list):
            raise refusal([(path, f"{name} is a single value, with no keys.")], None, place)
        if isinstance(parent, list) and part not in range(len(parent)):
            message = f"{name} is a list of {len(parent)}, whose items are numbered from 0."
            raise refusal([(path, message)], None, place)
        if depth == len(path) - 1:
            parent[part] = value
            break
        if isinstance(parent, dict) and parent.get(part) is None:
            parent[part] = {}
            if path[: depth + 1] not in [(section,) for section in SECTIONS]:
                document.places[path[: depth + 1]] = place
        parent = parent[part]
    document.places = {at: text for at, text in document.places.items() if at[: len(path)] != path}
    document.places[path] = place
