"""Bootstrapped returns over slices that hold several episodes.

The arguments broadcast against `values[1:]`: rewards, terminated and continues are [T, ...] and
values [T + 1, ...]. `continues[t]` says that step t + 1 is a real step of the same episode; where
it is false the return bootstraps from `values[t + 1]`, unless the episode `terminated`.
No gradient flows through a return.
"""

import tensorflow as tf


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
    return _discounted_sums(own, gamma * trace)


def _discounted_sums(terms: tf.Tensor, factors: tf.Tensor) -> tf.Tensor:
    """G[t] = terms[t] + factors[t] * G[t + 1], in log2(T) passes over all steps at once.

    After a pass, each sum covers `span` steps, and each factor discounts across all of them.
    """
    steps = tf.shape(terms)[0]

    def double(span: tf.Tensor, sums: tf.Tensor, factors: tf.Tensor) -> tuple[tf.Tensor, ...]:
        def ahead(x: tf.Tensor) -> tf.Tensor:
            later = tf.gather(tf.concat([x, tf.zeros_like(x)], 0), tf.range(steps) + span)
            return tf.ensure_shape(later, x.shape)

        # `where`, not a product, so that a NaN in an invalid slot stays there.
        sums += tf.where(factors > 0, factors * ahead(sums), 0.0)
        return 2 * span, sums, factors * ahead(factors)

    return tf.stop_gradient(
        tf.while_loop(lambda span, *_: span < steps, double, (1, terms, factors))[1]
    )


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
