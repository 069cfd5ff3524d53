"""What counterfactual replay puts in `Batch.extras` for the learners to read.

A step has J = 1 + K * N branches. Branch 0, the factual one, repeats the real joint action. In
branch 1 + k * N + n, agent n takes its k-th alternative and its team-mates do as they really did.
"""

from typing import NamedTuple

import numpy as np
import tensorflow as tf

from tfcf.batch import Batch

BRANCH_PREFIX = "branch/"
FEEDS_ACTOR = "branches_feed_actor"
"""bool [T, B], under `feeds: all`: the steps whose branches the actor learns from."""
CONSISTENCY = "consistency"
"""[T, B]: the weight with which an on-policy actor imitates each step's actions."""
FINGERPRINT = "fingerprint"
"""[T + 1, B, 2]: epsilon and the age of the run when each step was played."""
IMPORTANCE = "importance"
"""[T, B, N]: how much likelier an agent's team-mates' actions are now than when played."""


class Branches(NamedTuple):
    """Every tensor leads with [T, B, J]. The fields from `observations` on show a branch's end.

    Attributes:
        actions: The joint action of its first step, [T, B, J, N, ...].
        share: 0 for a branch that does not exist, and 1 for the factual one. For discrete
            actions, how many of the agent's legal alternatives this one stands for; for drawn
            ones, 1 / K.
        weight: The transform's, times any `trust`.
        rewards, agent_rewards: Discounted sums over its steps.
        discount: The factor of the value at its end; 0 after a true end.
        last_actions, memory: The last actions and hidden states, for branches of several steps.
            One step needs none: it goes on from the real history.
        trust: From 0 to 1, for the branches of a learned simulator.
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
    trust: tf.Tensor | None = None

    @classmethod
    def of(cls, batch: Batch) -> "Branches | None":
        """The batch's branches, if it has any. Those of synthetic rows do not count."""
        names = [name for name in cls._fields if BRANCH_PREFIX + name in batch.extras]
        if not names:
            return None
        found = cls(**{name: batch.extras[BRANCH_PREFIX + name] for name in names})
        played = (batch.valid & ~batch.synthetic)[..., None]
        return found._replace(share=tf.where(played, found.share, 0.0))

    def to_extras(self) -> dict[str, tf.Tensor]:
        return {
            BRANCH_PREFIX + k: value for k, value in self._asdict().items() if value is not None
        }


def by_agent(values: tf.Tensor, agents: int) -> tf.Tensor:
    """[T, B, J, ...] -> [T, B, 1 + K, N, ...]: for each agent the factual one, then its own."""
    steps, rows, count, *rest = values.shape
    factual = tf.broadcast_to(values[:, :, :1, None], [steps, rows, 1, agents, *rest])
    others = tf.reshape(values[:, :, 1:], [steps, rows, (count - 1) // agents, agents, *rest])
    return tf.concat([factual, others], 2)


def own(values: tf.Tensor) -> tf.Tensor:
    """[T, B, J, N, ...] -> [T, B, 1 + K, N, ...]: as `by_agent`, with only that agent's value."""
    steps, rows, count, agents, *rest = values.shape
    deviations = np.arange(count - 1)
    places = np.concatenate([np.arange(agents), (1 + deviations) * agents + deviations % agents])
    picked = tf.gather(tf.reshape(values, [steps, rows, count * agents, *rest]), places, axis=2)
    return tf.reshape(picked, [steps, rows, len(places) // agents, agents, *rest])
