"""Turns what an environment's `render` gives into a picture of bytes."""

from typing import Any

import numpy as np

from tfcf.errors import UsageError

_HINT = "Set env.kwargs.render_mode to rgb_array, if the environment has that mode."


def render(env: Any) -> np.ndarray:
    """uint8 [height, width, 3]."""
    inner = getattr(env, "unwrapped", env)
    unset = getattr(inner, "render_mode", "") is None
    try:
        if unset:
            inner.render_mode = "rgb_array"
        frame = np.array(env.render())
    except Exception as error:
        raise UsageError(f"render() raised {error!r}. {_HINT}") from error
    finally:
        if unset:
            inner.render_mode = None
    return as_picture(frame)


def as_picture(frame: np.ndarray) -> np.ndarray:
    """Floats and bools up to 1 are shares of full brightness."""
    frame = frame[..., None] if frame.ndim == 2 else frame
    if frame.ndim != 3 or frame.shape[2] not in (1, 3, 4) or frame.dtype.kind not in "biuf":
        raise UsageError(
            f"render() gave no [height, width, 3] picture, but {frame.dtype} of shape "
            f"{frame.shape}. {_HINT}"
        )
    colours = frame[..., :3].astype(float)
    # The slack is for the rounding of whatever drew the frame.
    if frame.dtype.kind in "bf" and colours.max() <= 1.01:
        colours *= 255
    if not (colours.min() >= -3 and colours.max() <= 258):
        raise UsageError(
            f"render() gave a frame of {frame.dtype} from {frame.min()} to {frame.max()}. It must "
            "hold 0 to 255, or floats from 0 to 1."
        )
    colours = colours.clip(0, 255).round().astype(np.uint8)
    return np.repeat(colours, 3 // colours.shape[2], 2)
