"""A policy over continuous actions that never leaves their bounds."""

import math

import tensorflow as tf

from tfcf.errors import UsageError
from tfcf.networks.actions import ActionDistribution

# In float32 a tanh can round to ±1, whose inverse is infinite.
_INSIDE = 1 - 1e-6


class SquashedGaussian(ActionDistribution):
    """u = tanh(x), where x is the Gaussian of an `ActionDistribution` (Haarnoja et al. 2018)."""

    def sample_with_log_prob(self, keys: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """Actions [..., N, C] and log π [..., N]. Gradients flow through both to the outputs."""
        unsquashed = super().sample(keys)
        return tf.tanh(unsquashed), self._log_prob_before_tanh(unsquashed)

    def sample(self, keys: tf.Tensor) -> tf.Tensor:
        return tf.tanh(super().sample(keys))

    def mode(self) -> tf.Tensor:
        return tf.tanh(super().mode())

    def log_prob(self, actions: tf.Tensor) -> tf.Tensor:
        return self._log_prob_before_tanh(tf.atanh(tf.clip_by_value(actions, -_INSIDE, _INSIDE)))

    def entropy(self) -> tf.Tensor:
        raise UsageError(
            "A squashed Gaussian's entropy has no closed form. Estimate it by -log π, from "
            "sample_with_log_prob."
        )

    def _log_prob_before_tanh(self, x: tf.Tensor) -> tf.Tensor:
        # log(1 - tanh² x), in a form that stays finite for large x.
        log_slope = 2 * (math.log(2) - x - tf.nn.softplus(-2 * x))
        return super().log_prob(x) - self._sum_values(log_slope)
