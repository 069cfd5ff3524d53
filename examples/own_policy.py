"""A policy whose agents decide one after another, each knowing what those before it chose.

Two agents that see the same and share all their weights are paid for choosing differently. Deciding
at once, they could do that only half the time.

    python -m examples.own_policy
"""

import keras
import tensorflow as tf

import tfcf
from tfcf.learners import MAPPO, Decision, Step
from tfcf.networks import ActionDistribution


class InTurn:
    """A `tfcf.networks.TeamPolicy`. Its layers stay in the learner, which trains them."""

    acts_in_turn = True

    def __init__(self, learner: "InTurnMAPPO") -> None:
        self.learner, self.hidden_state_size = learner, learner.hidden_state_size

    def act(self, step: Step, hidden_state: tf.Tensor, keys: tf.Tensor) -> Decision:
        features, hidden_state = self.learner.actor.step_features(step, hidden_state)
        actions = greedy = tf.zeros(step.alive.shape, tf.int32)
        # The keys stay the same, so each pass repeats the earlier choices and settles one more.
        for _ in range(self.learner.spec.num_agents):
            policy = self.distribution(features, step.action_mask, actions)
            actions = tf.where(step.alive, policy.sample(keys), 0)
            greedy = tf.where(
                step.alive, self.distribution(features, step.action_mask, greedy).mode(), 0
            )
        return Decision(actions, policy.log_prob(actions), greedy, hidden_state)

    def unroll(self, batch: tfcf.Batch) -> tuple[tf.Tensor, tf.Tensor]:
        return self.learner.actor.features_and_states(batch)

    def distribution(
        self, features: tf.Tensor, action_mask: tf.Tensor, actions: tf.Tensor
    ) -> ActionDistribution:
        chosen = tf.one_hot(actions, self.learner.spec.num_actions)  # [..., N, A]
        chosen_before = tf.cumsum(chosen, axis=-2, exclusive=True)
        logits = self.learner.actor.head(features) + self.learner.listener(chosen_before)
        return self.learner.policy(logits, action_mask)


class InTurnMAPPO(MAPPO):
    def build(self) -> None:
        super().build()
        self.listener = keras.layers.Dense(self.spec.num_actions)
        self.team_policy = InTurn(self)


SETTINGS = {
    "env": {"name": "matrix", "kwargs": {"payoff": [[0, 1], [1, 0]]}},
    "learner": {"name": "examples.own_policy:InTurnMAPPO", "lr": 0.02},
    "network": {"recurrent": "none", "agent_id": False},
    "train": {"total_steps": 2000},
    "eval": {"greedy": False},
}

if __name__ == "__main__":
    tfcf.train(tfcf.load_config(SETTINGS))
