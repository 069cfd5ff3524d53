"""Branches as they travel in a batch's extras: what else might have followed each real step.

A step has J = 1 + K * N of them. Branch 0, the stem, repeats the real joint action. In branch
1 + k * N + n, agent n takes its k-th alternative and its team-mates do as they really did.
"""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import tensorflow as tf

from tfcf import ops
from tfcf.batch import Batch
from tfcf.networks.actor import Step
from tfcf.replay import worlds
from tfcf.spec import EnvSpec

if TYPE_CHECKING:
    from tfcf.learners.base import Learner

PREFIX = "branch/"
FEEDS_ACTOR = "branches_feed_actor"
"""A bool extra [T, B] under `feeds: all`: the steps whose branches the actor learns from."""


class Branches(NamedTuple):
    """Every tensor leads with [T, B, J]. The fields from `observations` on show a branch's end.

    Attributes:
        actions: The joint action of its first step, [T, B, J, N, ...].
        share: 0 for a branch that does not exist, and 1 for a stem. For discrete actions, how many
            of the agent's legal alternatives this one stands for; for drawn ones, 1 / K.
        weight: The transform's.
        rewards, agent_rewards: Discounted sums over its steps.
        discount: The factor of the value at its end; 0 after a true end.
        last_actions, memory: Only for branches of several steps. One step needs none: it goes on
            from the real history.
    """

    actions: tf.Tensor
    share: tf.Tensor
    weight: tf.Tensor
    rewards: tf.Tensor
    agent_rewards: tf.Tensor
    discount: tf.Tensor
    observations: tf.Tensor
    state: tf.Tensor
    legal: tf.Tensor
    present: tf.Tensor
    first: tf.Tensor
    last_actions: tf.Tensor | None = None
    memory: tf.Tensor | None = None

    @classmethod
    def of(cls, batch: Batch) -> "Branches | None":
        """The batch's branches, if it has any. Those of synthetic rows do not count."""
        names = [name for name in cls._fields if PREFIX + name in batch.extras]
        if not names:
            return None
        found = cls(**{name: batch.extras[PREFIX + name] for name in names})
        played = (batch.valid & ~batch.synthetic)[..., None]
        return found._replace(share=tf.where(played, found.share, 0.0))

    def to_extras(self) -> dict[str, tf.Tensor]:
        return {PREFIX + k: value for k, value in self._asdict().items() if value is not None}


def by_agent(values: tf.Tensor, agents: int) -> tf.Tensor:
    """[T, B, J, ...] -> [T, B, 1 + K, N, ...]: for each agent the stem, then its own branches."""
    steps, rows, count, *rest = values.shape
    stem = tf.broadcast_to(values[:, :, :1, None], [steps, rows, 1, agents, *rest])
    others = tf.reshape(values[:, :, 1:], [steps, rows, (count - 1) // agents, agents, *rest])
    return tf.concat([stem, others], 2)


def own(values: tf.Tensor) -> tf.Tensor:
    """[T, B, J, N, ...] -> [T, B, 1 + K, N, ...]: as `by_agent`, with only that agent's entry."""
    steps, rows, count, agents, *rest = values.shape
    deviations = np.arange(count - 1)
    places = np.concatenate([np.arange(agents), (1 + deviations) * agents + deviations % agents])
    picked = tf.gather(tf.reshape(values, [steps, rows, count * agents, *rest]), places, axis=2)
    return tf.reshape(picked, [steps, rows, len(places) // agents, agents, *rest])


def other_actions(
    spec: EnvSpec, taken: tf.Tensor, legal: tf.Tensor, keys: tf.Tensor, count: int
) -> tuple[tf.Tensor, tf.Tensor]:
    """Up to `count` of each agent's legal discrete alternatives, drawn evenly without repeats.

    taken [R, N], legal [R, N, A], keys [R] -> the actions and their shares, each [R, K, N].
    """
    width = spec.num_actions
    left = legal & tf.not_equal(taken[..., None], tf.range(width))
    total = tf.reduce_sum(tf.cast(left, tf.float32), -1)
    share = tf.maximum(total / count, 1.0)
    scores = ops.uniform(keys, (spec.num_agents, width))
    actions, shares = [], []
    for k in range(count):
        pick = ops.legal_argmax(scores, left)
        left &= tf.not_equal(pick[..., None], tf.range(width))
        actions.append(tf.where(total > k, pick, taken))
        shares.append(tf.where(total > k, share, 0.0))
    return tf.stack(actions, 1), tf.stack(shares, 1)


def drawn_actions(
    learner: "Learner", step: Step, memory: tf.Tensor, keys: tf.Tensor, count: int
) -> tuple[tf.Tensor, tf.Tensor]:
    """`count` more draws from the policy in R steps, [R, K, N, ...], and their shares [R, K, N]."""
    seen, memory = worlds.repeat((learner.scaled(step), memory), count)
    decision = learner.act(seen, memory, worlds.merge(ops.fold(keys[:, None], tf.range(count))))
    others = worlds.split(decision.actions, (keys.shape[0], count))
    return others, tf.fill(others.shape[:3], 1 / count)


def joint_actions(
    taken: tf.Tensor, others: tf.Tensor, shares: tf.Tensor, acting: tf.Tensor
) -> tuple[tf.Tensor, tf.Tensor]:
    """The branches' joint actions [R, J, N, ...] and shares [R, J].

    From the real actions [R, N, ...], alternatives [R, K, N, ...], their shares [R, K, N] and
    who acts [R, N].
    """
    rows, count, agents, *shape = others.shape
    deviates = np.eye(agents, dtype=bool).reshape(agents, agents, *[1] * len(shape))
    joint = tf.where(deviates, others[:, :, None], taken[:, None, None])
    joint = tf.reshape(joint, [rows, count * agents, agents, *shape])
    shares = tf.reshape(tf.where(acting[:, None], shares, 0.0), [rows, count * agents])
    stem = tf.cast(tf.reduce_any(shares > 0, 1, keepdims=True), tf.float32)
    return tf.concat([taken[:, None], joint], 1), tf.concat([stem, shares], 1)
