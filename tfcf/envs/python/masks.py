"""Where an environment offers its action masks."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from tfcf.envs.python.outcomes import by_agent

MASK = "action_mask"
MASK_METHOD = "action_masks"

# Under these names some libraries give masks and others lists of indices, so none is guessed at.
_LOOKS_LIKE_A_MASK = re.compile(
    r"(?!_|test_)(.*_)?((action|avail|legal|valid)s?_?masks?(_fn)?"
    r"|(avail|available|allowed|possible|legal|valid|invalid|illegal)_?(agent_)?(action|move)s?)"
    r"|masks?|avail",
    re.IGNORECASE,
)


def find_mask(observation: Any, info: Any) -> Any:
    """An agent's action mask, or None."""
    for holder in (observation, info):
        if type(holder) is not np.ndarray and isinstance(holder, Mapping) and MASK in holder:
            return holder[MASK]
    return None


def masks_by_agent(masks: Any, everyone: list[Any], acting: list[Any]) -> Mapping[Any, Any]:
    """From a team's masks: a dict, a list, or one mask for all."""
    if not isinstance(masks, Mapping) and len(masks) and np.isscalar(masks[0]):
        return dict.fromkeys(acting, masks)
    return by_agent(masks, "the team's action masks", everyone, acting)


def unread_masks(env: Any, observations: Any, infos: Any) -> str:
    """A note on whatever looks like a mask in an environment from which none was read."""
    places = [f"the key {key!r}" for key in (*_keys(observations), *_keys(infos)) if _is_mask(key)]
    places += [f"env.{name}" for layer in _layers(env) for name in dir(layer) if _is_mask(name)]
    if not places:
        return ""
    return (
        f"no action mask is read from {' or '.join(dict.fromkeys(places))}: to have illegal "
        f"actions ruled out, give masks as info[{MASK!r}] or from a method {MASK_METHOD}()"
    )


def _is_mask(name: Any) -> bool:
    return bool(_LOOKS_LIKE_A_MASK.fullmatch(str(name)))


def _keys(nest: Any, depth: int = 4) -> Iterator[Any]:
    if isinstance(nest, Mapping):
        yield from nest
        nest = tuple(nest.values())
    if isinstance(nest, tuple) and depth:
        for part in nest:
            yield from _keys(part, depth - 1)


def _layers(env: Any) -> list[Any]:
    """The environment, and all that it wraps."""
    layers: list[Any] = []
    while hasattr(env, "__dict__") and not any(env is layer for layer in layers):
        layers.append(env)
        env = vars(env).get("env", vars(env).get("aec_env"))
    return layers
