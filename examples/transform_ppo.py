"""A transform for PPO's critic alone: noisy copies of the rollout, drawn anew for each epoch.

python -m examples.transform_ppo
"""

from typing import Any

import tensorflow as tf

import tfcf
from tfcf.replay import Context, Transform


class NoisyStates(Transform):
    """Teaches the central critic that nearby states have nearby values."""

    stage = "sample"
    weight = 0.5

    def __init__(self, spread: float = 0.05) -> None:
        self.spread = spread

    def apply(self, batch: tfcf.Batch, context: Context) -> tfcf.Batch:
        time_steps, _, features = batch.state.shape
        noise = tf.transpose(tfcf.ops.normal(context.keys, (time_steps, features)), [1, 0, 2])
        noisy = batch.replace(state=batch.state + self.spread * noise)
        return batch.interleave(self.mark(noisy))


SETTINGS: dict[str, Any] = {
    "env.name": "spread",
    "learner.name": "mappo",
    "replay.counterfactual": ["examples.transform_ppo:NoisyStates"],
    "train.total_steps": 200_000,
}

if __name__ == "__main__":
    tfcf.train(tfcf.load_config(None, SETTINGS))
