"""Standardises observations and states before any network sees them."""

from collections.abc import Sequence

import keras
import numpy as np
import tensorflow as tf

from tfcf.batch import Batch
from tfcf.networks.layers import image_features
from tfcf.networks.normalizer import Normalizer
from tfcf.networks.sharing import Group
from tfcf.spec import EnvSpec

_LIMIT = 5.0
_MIN_STD = 0.05


class InputScaler(keras.layers.Layer):
    """Agents in one of `groups` pool their statistics. Images are already in 0 to 1, and stay."""

    def __init__(self, spec: EnvSpec, groups: Sequence[Group]) -> None:
        super().__init__()
        pool = np.zeros((spec.num_agents, spec.num_agents), np.float32)
        for group in groups:
            pool[np.ix_(group, group)] = 1
        shape = (spec.num_agents, spec.observation_size)
        self.observation_moments = Normalizer(shape, _MIN_STD, pool=pool)
        self.state_moments = Normalizer((spec.state_size,), _MIN_STD)
        self.observation_pixels = np.stack(
            [np.arange(shape[1]) < image_features(agent.images) for agent in spec.agents]
        )
        self.state_pixels = np.arange(spec.state_size) < image_features(spec.state_images)
        self.built = True

    def observations(self, values: tf.Tensor) -> tf.Tensor:
        """[..., N, O]."""
        return _scale(values, self.observation_moments, self.observation_pixels)

    def state(self, values: tf.Tensor) -> tf.Tensor:
        """[..., S]."""
        return _scale(values, self.state_moments, self.state_pixels)

    def observe(self, batch: Batch) -> None:
        self.observation_moments.observe(batch.observations[:-1], batch.acting[..., None])
        self.state_moments.observe(batch.state[:-1], batch.valid[..., None])


def _scale(values: tf.Tensor, moments: Normalizer, pixels: np.ndarray) -> tf.Tensor:
    return tf.where(pixels, values, tf.clip_by_value(moments.normalize(values), -_LIMIT, _LIMIT))
