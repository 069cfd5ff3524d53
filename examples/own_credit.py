"""A learner that `tfcf credit` can score: it says what it takes each action to have been worth."""

import tensorflow as tf

import tfcf


class ScoredVDN(tfcf.learners.VDN):
    def credit(self, batch: tfcf.Batch) -> tf.Tensor:
        outputs, legal = self.actor.unroll(batch)[:-1], batch.action_mask[:-1]
        q, probs = self.q_values(outputs, legal), self.policy(outputs, legal).probs
        return tfcf.ops.counterfactual_advantage(q, probs, batch.actions)
