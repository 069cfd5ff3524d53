"""COMA with another baseline: the mean Q of an agent's legal actions, whatever its policy.

python -m examples.own_baseline
"""

import tensorflow as tf

import tfcf
from tfcf.learners import COMA


class MeanBaselineCOMA(COMA):
    def baseline(self, batch: tfcf.Batch, q: tf.Tensor, probs: tf.Tensor) -> tf.Tensor:
        legal = tf.cast(batch.action_mask[:-1], tf.float32)  # [T, B, N, A], as q is
        return tf.math.divide_no_nan(tf.reduce_sum(legal * q, -1), tf.reduce_sum(legal, -1))


if __name__ == "__main__":
    tfcf.train(tfcf.load_config("coma_smac"), learner=MeanBaselineCOMA)
