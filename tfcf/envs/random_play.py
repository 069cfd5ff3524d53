"""Uniformly random legal actions, in NumPy."""

import numpy as np

from tfcf.spec import EnvSpec


def random_actions(spec: EnvSpec, legal: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Uniform legal actions [..., N, ...] for the masks `legal` [..., N, A]."""
    scores = np.where(legal, rng.random(legal.shape), -1)
    if spec.two_level:
        parts = list(np.divmod(scores.argmax(-1), spec.choices[1]))
    else:
        blocks = np.split(scores, np.cumsum(spec.choices, dtype=int), axis=-1)[:-1]
        parts = [block.argmax(-1) for block in blocks]
    parts += list(rng.uniform(-1, 1, (spec.num_continuous, *legal.shape[:-1])))
    shape = (*legal.shape[:-1], *spec.action_shape)
    return np.stack(parts, axis=-1).reshape(shape).astype(spec.action_dtype)
