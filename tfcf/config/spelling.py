"""Rewrites the other ways in which people spell a value into the one that a model expects."""

import contextlib
import os
import types
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from pydantic import BaseModel


def alternatives(annotation: Any) -> list[Any]:
    """The types that an annotation allows, without their constraints."""
    origin = get_origin(annotation)
    if origin is Annotated:
        return alternatives(get_args(annotation)[0])
    if origin in (Union, types.UnionType):
        return [kind for member in get_args(annotation) for kind in alternatives(member)]
    return [annotation]


def model_of(annotation: Any) -> type[BaseModel] | None:
    for kind in alternatives(annotation):
        if get_origin(kind) is None and isinstance(kind, type) and issubclass(kind, BaseModel):
            return kind
    return None


def choices_of(annotation: Any) -> list[Any]:
    literals = [kind for kind in alternatives(annotation) if get_origin(kind) is Literal]
    return [choice for literal in literals for choice in get_args(literal)]


def annotation_under(annotation: Any, key: Any) -> Any:
    """The annotation of a model's field, a mapping's value or a sequence's item."""
    if model := model_of(annotation):
        return model.model_fields[key].annotation if key in model.model_fields else Any
    for kind in alternatives(annotation):
        origin, arguments = get_origin(kind), get_args(kind)
        if origin is dict and arguments:
            return arguments[1]
        if origin is list or (origin is tuple and ... in arguments):
            return arguments[0]
        if origin is tuple and key in range(len(arguments)):
            return arguments[key]
    return Any


def respell(annotation: Any, value: Any) -> Any:
    """A copy of `value` in plain types. What cannot be mended is left for the validator."""
    kinds = [get_origin(kind) or kind for kind in alternatives(annotation)]
    model, choices = model_of(annotation), choices_of(annotation)
    if isinstance(value, os.PathLike):
        value = os.fspath(value)
    elif type(value).__module__ == "numpy" and hasattr(value, "tolist"):
        value = value.tolist()

    if value is None and types.NoneType not in kinds:
        if "none" in choices:
            return "none"
        if model or dict in kinds:
            return {}
        if list in kinds:
            return []
    if kinds == [list] and isinstance(value, str | Mapping):
        value = [value]
    if model and "name" in model.model_fields and str not in kinds:
        value = _spell_out_name(model, value)

    if isinstance(value, Mapping):
        return {k: respell(annotation_under(annotation, k), item) for k, item in value.items()}
    if isinstance(value, list | tuple):
        return [respell(annotation_under(annotation, i), item) for i, item in enumerate(value)]
    if isinstance(value, str):
        return _respell_text(value, kinds, choices)
    return value


def _spell_out_name(model: type[BaseModel], value: Any) -> Any:
    """`x` means `{name: x}`; for a plugin, `{x: {option: 1}}` means `{name: x, option: 1}`."""
    if isinstance(value, str):
        return {"name": value}
    if (
        model.model_config.get("extra") == "allow"
        and isinstance(value, Mapping)
        and len(value) == 1
    ):
        [(name, options)] = value.items()
        if name != "name" and isinstance(options, Mapping | None) and "name" not in (options or {}):
            return {"name": name, **(options or {})}
    return value


def _respell_text(text: str, kinds: list[Any], choices: list[Any]) -> Any:
    if text in choices:
        return text
    for choice in choices:
        if str(choice).lower() == text.strip().lower():
            return choice
    if types.NoneType in kinds and text.lower() == "none":
        return None
    if str not in kinds and (int in kinds or float in kinds):
        for number in (int, float):
            with contextlib.suppress(ValueError):
                return number(text.replace("\N{MINUS SIGN}", "-"))
    return text
