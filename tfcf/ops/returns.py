"""Bootstrapped returns over slices that hold several episodes.

The arguments broadcast against `values[1:]`: rewards, terminated and continues are [T, ...] and
values [T + 1, ...]. `continues[t]` says that step t + 1 is a real step of the same episode; where
it is false the return bootstraps from `values[t + 1]`, unless the episode `terminated`.
No gradient flows through a return.
"""

import tensorflow as tf

from tfcf.ops.pieces import piece


def lambda_returns(
    rewards: tf.Tensor,
    values: tf.Tensor,
    terminated: tf.Tensor,
    continues: tf.Tensor,
    gamma: float,
    td_lambda: float | tf.Tensor,
) -> tf.Tensor:
    """TD(λ) targets [T, ...]. `td_lambda` may differ by step, as [T, ...]."""
    following = tf.stop_gradient(values[1:])
    trace = tf.where(continues & ~terminated, td_lambda, tf.zeros_like(following))
    own = tf.stop_gradient(rewards) + tf.where(terminated, 0.0, gamma * (1 - trace) * following)
    return piece(_sums_from_the_end, _sums_from_the_end, own, gamma * trace)


def _sums_from_the_end(terms: tf.Tensor, factors: tf.Tensor) -> tf.Tensor:
    def back(later: tf.Tensor, step: tuple[tf.Tensor, tf.Tensor]) -> tf.Tensor:
        # `where`, not a product, so that a NaN in an invalid slot stays there.
        return step[0] + tf.where(step[1] > 0, step[1] * later, 0.0)

    return tf.scan(back, (terms, factors), tf.zeros_like(terms[0]), reverse=True)


def n_step_returns(
    rewards: tf.Tensor,
    values: tf.Tensor,
    terminated: tf.Tensor,
    continues: tf.Tensor,
    gamma: float,
    steps: int,
) -> tf.Tensor:
    """Targets [T, ...] that bootstrap after `steps` rewards, or sooner at a cut."""
    following = ahead = values[1:]
    for _ in range(min(steps, following.shape[0])):
        returns = rewards + tf.where(terminated, 0.0, gamma * ahead)
        ahead = tf.where(continues, tf.concat([returns[1:], following[-1:]], 0), following)
    return tf.stop_gradient(returns)
