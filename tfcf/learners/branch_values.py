"""What the branches of a step are worth, and the loss that teaches their differences.

A step's branches share its state, its team-mates' actions and its luck, and whatever error the
value estimates have there. All of that cancels between them. So branches teach only how much
better one action is than another, and the real return still sets the level.
"""

from typing import TYPE_CHECKING

import tensorflow as tf

from tfcf.batch import Batch
from tfcf.learners.loss import Loss
from tfcf.networks.actor import FINGERPRINT, Actor
from tfcf.replay import worlds
from tfcf.replay.branches import Branches, by_agent, own

if TYPE_CHECKING:
    from tfcf.learners.base import Learner

_SEEN = ("observations", "legal", "present", "first")


def ends(
    learner: "Learner", batch: Batch, branches: Branches, actor: Actor, alone: bool = False
) -> Batch:
    """The branches' ends, scaled for the networks, as T * B * J rows of one entry and no step.

    Their memory is the one that `actor` has of the real history. With `alone` there are only
    T * B * (1 + K) rows, in which each agent sees the end of its own branch: that suits
    networks that read nothing but the agent's own history, at an N-th of the cost.
    """
    pick = own if alone else tf.identity
    seen = {name: worlds.merge(pick(getattr(branches, name)), 3)[None] for name in _SEEN}
    rows = seen["present"].shape[1]
    count = rows // (batch.length * batch.size)
    if branches.memory is None:
        last_actions, states = branches.actions, actor.states(batch, batch.memory)
        memory = worlds.repeat(worlds.merge(states[:-1, ..., : learner.memory_size]), count)
    else:
        last_actions, memory = branches.last_actions, worlds.merge(pick(branches.memory), 3)
    if not alone:
        seen["state"] = worlds.merge(branches.state, 3)[None]
    extras = {}
    if FINGERPRINT in batch.extras:
        marks = worlds.merge(batch.extras[FINGERPRINT][1:])
        extras[FINGERPRINT] = worlds.repeat(marks, count)[None]
    found = Batch.zeros(learner.spec, learner.memory_size, 0, rows).replace(
        **seen,
        previous_actions=worlds.merge(pick(last_actions), 3),
        memory=tf.stop_gradient(memory),
        # The branches of one step draw alike, so that chance cancels between them.
        keys=worlds.repeat(worlds.merge(worlds.step_keys(batch, batch.keys)), count),
        extras=extras,
    )
    return learner.scaled(found)


def mean_of_present(values: tf.Tensor, present: tf.Tensor) -> tf.Tensor:
    """[..., N] -> [..., 1], and 0 where nobody is present."""
    count = tf.reduce_sum(tf.cast(present, tf.float32), -1, keepdims=True)
    return tf.math.divide_no_nan(tf.reduce_sum(tf.where(present, values, 0.0), -1, True), count)


def backed_up(rewards: tf.Tensor, discount: tf.Tensor, values: tf.Tensor) -> tf.Tensor:
    return tf.stop_gradient(rewards + tf.where(discount > 0, discount * values, 0.0))


def agent_branch_returns(learner: "Learner", branches: Branches, values: tf.Tensor) -> tf.Tensor:
    """The agents' values of the `ends` [1, rows, N] -> each branch's returns, [T, B, J, N]."""
    values = tf.reshape(values, branches.present.shape)
    discount = branches.discount[..., None]
    if learner.settings.reward == "own":
        values = tf.where(branches.present, values, 0.0)
        returns = backed_up(branches.agent_rewards, discount, values)
    else:
        # Each agent's value estimates the same team return, which the absent are paid too.
        team = mean_of_present(values, branches.present)
        returns = backed_up(branches.rewards[..., None], discount, team) + tf.zeros_like(values)
    return tf.where(branches.share[..., None] > 0, returns, 0.0)


def paired_loss(branches: Branches, estimates: tf.Tensor, returns: tf.Tensor) -> Loss:
    """Squared errors, less their mean over an agent's branches. Both are [T, B, 1 + K, N]."""
    exists = by_agent(branches.share, estimates.shape[3]) > 0
    exists &= tf.reduce_any(exists[:, :, 1:], 2, keepdims=True)
    errors = tf.where(exists, estimates - returns, 0.0)
    count = tf.reduce_sum(tf.cast(exists, tf.float32), 2, keepdims=True)
    level = tf.math.divide_no_nan(tf.reduce_sum(errors, 2, keepdims=True), count)
    return Loss(branches.weight[:, :, :1, None] * tf.square(errors - level), exists)
