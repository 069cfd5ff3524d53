"""A transform for DDPG on spread: the same moves, had the landmarks been somewhere else.

Landmarks push nobody, so only what is seen of them and the reward for covering them change.

    python -m examples.transform_ddpg
"""

from typing import Any

import tensorflow as tf

import tfcf
from tfcf.replay import Context, Transform

AGENTS, COVER_SHARE = 3, 0.5
LANDMARKS = slice(4, 4 + 2 * AGENTS)


def cover_reward(observations: tf.Tensor) -> tf.Tensor:
    """[T + 1, B, N, O] -> the part of each step's reward that the landmarks decide, [T, B]."""
    offsets = tf.reshape(observations[..., LANDMARKS], [*observations.shape[:3], AGENTS, 2])
    return -COVER_SHARE * tf.reduce_sum(tf.reduce_min(tf.norm(offsets[1:], axis=-1), 2), -1)


class OtherLandmarks(Transform):
    feeds = "all"

    def apply(self, batch: tfcf.Batch, context: Context) -> tfcf.Batch:
        shifts = 0.3 * tfcf.ops.normal(context.keys, (1, 2 * AGENTS))
        after = batch.observations.shape[-1] - LANDMARKS.stop
        seen = batch.observations + tf.pad(shifts, [[0, 0], [0, 0], [LANDMARKS.start, after]])
        change = cover_reward(seen) - cover_reward(batch.observations)
        moved = batch.replace(
            observations=seen,
            state=tf.reshape(seen, batch.state.shape),
            rewards=batch.rewards + change,
            agent_rewards=batch.agent_rewards + change[..., None],
        )
        return batch.interleave(self.mark(moved, new_history=True))


SETTINGS: dict[str, Any] = {
    "env.name": "spread",
    "env.kwargs.continuous_actions": True,
    "learner.name": "maddpg",
    "replay.counterfactual": ["examples.transform_ddpg:OtherLandmarks"],
    "train.total_steps": 200_000,
}

if __name__ == "__main__":
    tfcf.train(tfcf.load_config(None, SETTINGS))
