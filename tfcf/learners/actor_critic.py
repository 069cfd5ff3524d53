"""The bookkeeping that the on-policy learners share. Each one's maths is in its own file."""

from typing import ClassVar

import tensorflow as tf

from tfcf import ops
from tfcf.batch import Batch
from tfcf.config.learners import ActorCriticSettings, LearnerSettings
from tfcf.errors import UsageError
from tfcf.extras import CONSISTENCY
from tfcf.learners.base import Learner
from tfcf.learners.loss import Loss
from tfcf.learners.phases import Schedule
from tfcf.networks import ActionDistribution, Critic, Normalizer
from tfcf.ops.reduce import total, weighted


class ActorCritic(Learner):
    """An actor beside a critic that is regressed on λ-returns.

    Under `normalize_values` the critic's *outputs* are standardised returns, and `value_scale`
    turns them into *values*, on the rewards' scale.
    """

    Settings: ClassVar[type[LearnerSettings]] = ActorCriticSettings

    def build(self) -> None:
        self.actor = self.make_actor()
        self.critic = self.new_critic()
        self.value_scale = Normalizer(min_rate=0.01)

    def schedule(self) -> Schedule:
        return Schedule(critic_steps=self.settings.critic_steps)

    def new_critic(self) -> Critic:
        """Makes the critic, and again its target network if it has one."""
        return self.make_critic()

    def critic_outputs(self, critic: Critic, batch: Batch, features: tf.Tensor) -> tf.Tensor:
        """The policy's features [T + 1, B, N, F] -> the critic's outputs [T + 1, B, N, *]."""
        raise UsageError(f"{type(self).__name__} must define critic_outputs.")

    def policy_features(self, batch: Batch) -> tf.Tensor:
        """What each agent has made of its history, [T + 1, B, N, F]."""
        return self.team_policy.unroll(batch)[0]

    def policy_at(self, batch: Batch, features: tf.Tensor) -> ActionDistribution:
        """The policy at the batch's T steps, from its `policy_features`."""
        alive = tf.reshape(
            batch.alive[:-1], [*batch.acting.shape] + [1] * len(self.spec.action_shape)
        )
        actions = tf.where(alive, batch.actions, tf.zeros_like(batch.actions))
        return self.team_policy.distribution(features[:-1], batch.action_mask[:-1], actions)

    def credit(self, batch: Batch) -> tf.Tensor | None:
        """The counterfactual advantage, if the critic gives a Q for each action."""
        has_outputs = type(self).critic_outputs is not ActorCritic.critic_outputs
        if self.spec.action_kind != "discrete" or not has_outputs:
            return None
        features = self.policy_features(batch)
        q = self.value_scale.denormalize(self.critic_outputs(self.critic, batch, features)[:-1])
        if q.shape[-1] == 1:
            return None
        return ops.counterfactual_advantage(q, self.policy_at(batch, features).probs, batch.actions)

    def critic_returns(self, batch: Batch, values: tf.Tensor) -> tf.Tensor:
        """Values [T + 1, B, N] -> λ-returns [T, B, N], which are counted into `value_scale`."""
        returns = self.returns(batch, values, self.settings.td_lambda)
        if self.settings.normalize_values:
            self.value_scale.observe(returns, batch.acting)
        return returns

    def scale_advantages(
        self, batch: Batch, advantages: tf.Tensor, center: bool, unit: tf.Tensor | None = None
    ) -> tf.Tensor:
        """Advantages [T, B, N] without gradient, at unit size under `normalize_advantages`.

        With `unit` [T, B, N], they are divided by its root mean square, and never centred.
        """
        advantages = tf.stop_gradient(advantages)
        if self.settings.normalize_advantages and unit is not None:
            squares, counts = weighted(tf.square(unit), batch.actor_mask)
            square, count = tf.unstack(total(tf.reduce_sum([squares, counts], [1, 2, 3])))
            advantages /= tf.sqrt(tf.math.divide_no_nan(square, count) + 1e-12)
        elif self.settings.normalize_advantages:
            return ops.standardize(advantages, batch.actor_mask, center)
        return tf.where(batch.actor_mask, advantages, 0.0)

    def regularizers(self, batch: Batch, policy: ActionDistribution) -> dict[str, Loss]:
        """The entropy bonus, and the imitation term if `symmetry` has a `consistency`."""
        losses = {"entropy": Loss(policy.entropy(), batch.actor_mask, -self.settings.entropy)}
        if CONSISTENCY in batch.extras:
            weights = batch.extras[CONSISTENCY][..., None]
            cross_entropy = -weights * policy.log_prob(batch.actions)
            losses["consistency_loss"] = Loss(cross_entropy, batch.acting & (weights > 0))
        return losses
