"""A learner that takes the `GradientTape` itself, to add weight decay to the objective.

python -m examples.own_tape
"""

from collections.abc import Sequence

import tensorflow as tf

import tfcf
from examples.own_learner import A2C
from tfcf import Batch, ops


class DecayingA2C(A2C):
    def gradients(
        self, batch: Batch, targets: dict, variables: Sequence[tf.Variable], scale: tf.Tensor
    ) -> tuple[list, dict]:
        with tf.GradientTape() as tape:
            losses = self.losses(batch, targets)
            means = {name: ops.masked_mean(loss.values, loss.mask) for name, loss in losses.items()}
            size = sum(tf.nn.l2_loss(weight) for weight in self.actor.trainable_weights)
            # The replicas' results are summed, so each adds only its share of a term without rows.
            share = ops.masked_mean(tf.ones_like(batch.rewards), batch.valid)
            objective = sum(losses[name].weight * mean for name, mean in means.items())
            objective = scale * (objective + 1e-4 * share * size)
        return tape.gradient(objective, variables), means


def main(overrides: dict | None = None, out: str | None = None) -> dict:
    keys = {"learner.name": "examples.own_tape:DecayingA2C", "train.total_steps": 1_000_000}
    return tfcf.train(tfcf.load_config(keys, overrides), out=out).summary


if __name__ == "__main__":
    main()
