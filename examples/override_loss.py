"""COMA with one loss changed: its critic gets a Huber loss. python -m examples.override_loss"""

import tensorflow as tf

import tfcf
from tfcf import Batch, Loss
from tfcf.learners import COMA


class HuberCOMA(COMA):
    class Settings(COMA.Settings):
        delta: float = 1.0

    def critic_loss(self, batch: Batch, outputs: tf.Tensor, returns: tf.Tensor) -> Loss:
        error = tf.abs(outputs - self.value_scale.normalize(returns))
        inner = tf.minimum(error, self.settings.delta)
        return Loss(inner * (2 * error - inner), batch.acting)


def main(overrides: dict | None = None, out: str | None = None) -> dict:
    keys = {
        "learner.name": "examples.override_loss:HuberCOMA",
        "learner.delta": 0.5,
        "train.total_steps": 1_000_000,
    }
    return tfcf.train(tfcf.load_config(keys, overrides), out=out).summary


if __name__ == "__main__":
    main()
