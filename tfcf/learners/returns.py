"""Returns of a `Batch`, for the team and for agents that come and go."""

import tensorflow as tf

from tfcf import ops
from tfcf.batch import Batch


def _continues(batch: Batch) -> tf.Tensor:
    """bool [T, B]: the next slot is a real step of the same episode."""
    next_valid = tf.concat([batch.valid[1:], tf.zeros_like(batch.valid[:1])], 0)
    return next_valid & ~batch.truncated


def team_returns(
    batch: Batch, values: tf.Tensor, gamma: float, td_lambda: float, n_step: int | None = None
) -> tf.Tensor:
    """The team's values [T + 1, B] -> targets [T, B], 0 in invalid slots."""
    arguments = (batch.rewards, values, batch.terminated, _continues(batch), gamma)
    if n_step:
        return tf.where(batch.valid, ops.n_step_returns(*arguments, n_step), 0.0)
    return tf.where(batch.valid, ops.lambda_returns(*arguments, td_lambda), 0.0)


def agent_returns(
    batch: Batch,
    values: tf.Tensor,
    gamma: float,
    td_lambda: float,
    n_step: int | None,
    own_rewards: bool,
) -> tf.Tensor:
    """The agents' values [T + 1, B, N] -> targets [T, B, N], 0 where an agent is not acting.

    An absent agent's value is never trained, so nothing bootstraps from it. Its return runs on
    through the rewards that follow, and where the slice is cut it takes its team-mates' mean
    value, which estimates the same team return. Under `own_rewards` it takes 0 there.
    """
    values = tf.where(batch.alive, tf.stop_gradient(values), 0.0)
    rewards = batch.agent_rewards
    if not own_rewards:
        rewards = batch.rewards[..., None]
        count = tf.reduce_sum(tf.cast(batch.alive, tf.float32), -1, keepdims=True)
        mates = tf.math.divide_no_nan(tf.reduce_sum(values, -1, keepdims=True), count)
        values = tf.where(batch.alive, values, mates)
    ends = (batch.terminated[..., None], _continues(batch)[..., None], gamma)
    trace = tf.where(batch.alive[1:], 0.0 if n_step else td_lambda, 1.0)
    returns = ops.lambda_returns(rewards, values, *ends, trace)
    if n_step:
        away = batch.valid[..., None] & ~batch.alive[:-1]
        values = tf.concat([tf.where(away, returns, values[:-1]), values[-1:]], 0)
        returns = ops.n_step_returns(rewards, values, *ends, n_step)
    return tf.where(batch.acting, returns, 0.0)
