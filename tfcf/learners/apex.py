"""Ape-X (Horgan et al. 2018): many actors, each with an epsilon of its own, fill one replay.

The loss is IQL's, by default with dueling, double Q-learning and 3-step returns. The rest is in the
defaults that follow this learner: `train.actor_lag`, `replay.priority`, and
`replay.first_priority`, by which a new sequence is ranked by its own TD error.
"""

import tensorflow as tf

from tfcf.config.learners import ApexSettings
from tfcf.learners.iql import IQL
from tfcf.networks import ActionDistribution
from tfcf.step import Decision, Step


class ApeX(IQL):
    """Each of the `env.num_envs` environments is one actor, for its whole team."""

    Settings = ApexSettings

    def actor_epsilons(self, envs: tf.Tensor) -> tf.Tensor:
        """Actor i of M has ε to the power 1 + `epsilon_exponent` i / (M - 1). Both are [B]."""
        place = tf.cast(envs, tf.float32) / max(1, self.config.env.num_envs - 1)
        return tf.pow(self.epsilon, 1 + self.settings.epsilon_exponent * place)

    def explore_by_env(
        self, step: Step, decision: Decision, envs: tf.Tensor, keys: tf.Tensor
    ) -> Decision:
        """Draws the actions again, ε-greedy under each actor's own ε."""
        logits = tf.one_hot(decision.greedy, self.spec.num_actions, 0.0, -1e9)
        epsilons = self.actor_epsilons(envs)[:, None, None]
        policy = ActionDistribution(self.spec, logits, step.action_mask, epsilons)
        actions = policy.sample(keys)
        # A NaN in the Q values shows in the old log-probabilities, and has to be reported.
        log_probs = policy.log_prob(actions) + 0 * decision.log_probs
        return decision._replace(actions=actions, log_probs=log_probs)
