"""What the on-policy learners have in common: a policy gradient beside a regressed critic."""

from typing import ClassVar

import tensorflow as tf

from tfcf import ops
from tfcf.batch import Batch
from tfcf.config.learners import ActorCriticSettings, LearnerSettings
from tfcf.learners import branch_losses, central
from tfcf.learners.base import Learner, Schedule, Tensors
from tfcf.learners.loss import Loss
from tfcf.networks.actions import ActionDistribution
from tfcf.networks.critic import Critic
from tfcf.networks.normalizer import Normalizer
from tfcf.replay.transform import CONSISTENCY


class ActorCritic(Learner):
    """A subclass says what its critic sees, and how its outputs give values and advantages.

    The critic's `outputs` are standardised under `normalize_values`; `values` are on the
    rewards' scale.
    """

    Settings: ClassVar[type[LearnerSettings]] = ActorCriticSettings

    def build(self) -> None:
        self.actor = self.make_actor()
        self.critic = self.new_critic()
        self.value_scale = Normalizer(min_rate=0.01)

    def schedule(self) -> Schedule:
        return Schedule(critic_steps=self.settings.critic_steps)

    def new_critic(self) -> Critic:
        return self.make_critic()

    def critic_outputs(self, critic: Critic, batch: Batch, features: tf.Tensor) -> tf.Tensor:
        """The actor's features [T + 1, B, N, hidden] -> [T + 1, B, N, outputs]."""
        if self.config.network.blind:
            # A blind actor's features hold no observation, but its critic is not blind.
            features = central.own_features(self.spec, batch, features, blind=True)
        return critic(features)

    def critic_returns(self, batch: Batch, values: tf.Tensor) -> tf.Tensor:
        """Values [T + 1, B, N] -> TD(λ) targets [T, B, N], counted into the value scale."""
        returns = self.returns(batch, values, self.settings.td_lambda)
        if self.settings.normalize_values:
            self.value_scale.observe(returns, batch.acting)
        return returns

    def critic_loss(self, batch: Batch, outputs: tf.Tensor, returns: tf.Tensor) -> Loss:
        """outputs and returns [T, B, N]."""
        return Loss(tf.square(outputs - self.value_scale.normalize(returns)), batch.acting)

    def actor_loss(self, batch: Batch, policy: ActionDistribution, advantages: tf.Tensor) -> Loss:
        """advantages [T, B, N]."""
        return Loss(-advantages * policy.log_prob(batch.actions), batch.actor_mask)

    def actor_losses(
        self, batch: Batch, policy: ActionDistribution, advantages: tf.Tensor
    ) -> dict[str, Loss]:
        losses = {
            "actor_loss": self.actor_loss(batch, policy, tf.stop_gradient(advantages)),
            "entropy": Loss(policy.entropy(), batch.actor_mask, -self.settings.entropy),
        }
        if CONSISTENCY in batch.extras:
            weights = batch.extras[CONSISTENCY][..., None]
            surprise = -weights * policy.log_prob(batch.actions)
            losses["consistency_loss"] = Loss(surprise, batch.acting & (weights > 0))
        return losses

    def scale_advantages(self, batch: Batch, advantages: tf.Tensor, center: bool) -> tf.Tensor:
        if self.settings.normalize_advantages:
            return ops.standardize(advantages, batch.actor_mask, center)
        return tf.where(batch.actor_mask, advantages, 0.0)

    def policy_at(self, batch: Batch, features: tf.Tensor) -> ActionDistribution:
        """The policy at the T steps."""
        return self.policy(self.actor.head(features[:-1]), batch.legal[:-1])

    def v_losses(self, batch: Batch) -> dict[str, Loss]:
        """With a critic of state values: the advantage is the λ-return less the value."""
        features = self.actor.features(batch)
        outputs = self.critic_outputs(self.critic, batch, features)[..., 0]
        values = self.value_scale.denormalize(outputs)
        returns = self.critic_returns(batch, values)
        advantages = self.scale_advantages(batch, returns - values[:-1], center=True)
        returns = branch_losses.without_luck(
            batch, returns, branch_losses.v_critic_targets(self, batch)
        )
        return {
            "critic_loss": self.critic_loss(batch, outputs[:-1], returns),
            **self.actor_losses(batch, self.policy_at(batch, features), advantages),
        }

    def q_targets(self, batch: Batch, target_critic: Critic) -> Tensors:
        """With a critic of Q values: TD(λ) on the target critic's Q of the next action taken."""
        outputs = self.critic_outputs(target_critic, batch, self.actor.features(batch))
        values = self.value_scale.denormalize(ops.select(outputs, batch.entry_actions))
        return {
            "returns": self.critic_returns(batch, values),
            **branch_losses.q_critic_targets(self, target_critic, batch),
        }

    def q_losses(self, batch: Batch, targets: Tensors, return_share: float = 0) -> dict[str, Loss]:
        """With a critic of Q values: the baseline is the policy's mean over its own actions.

        A `return_share` above 0 trades the critic's error in the advantage for the return's noise.
        """
        features = self.actor.features(batch)
        outputs = self.critic_outputs(self.critic, batch, features)[:-1]
        policy = self.policy_at(batch, features)
        q = self.value_scale.denormalize(outputs)
        advantages = ops.counterfactual_advantage(q, policy.probs, batch.actions)
        if return_share:
            advantages += return_share * (targets["returns"] - ops.select(q, batch.actions))
        # Not centred: under the policy these advantages already have mean 0 in every state.
        advantages = self.scale_advantages(batch, advantages, center=False)
        taken = ops.select(outputs, batch.actions)
        return {
            "critic_loss": self.critic_loss(batch, taken, targets["returns"]),
            **branch_losses.q_critic(self, batch, outputs, targets),
            **self.actor_losses(batch, policy, advantages),
            **branch_losses.all_actions(self, batch, policy, targets),
        }


class CentralActorCritic(ActorCritic):
    """The critic sees `critic_input` beside the agent's own observation."""

    independent = False

    @property
    def sees_actions(self) -> bool:
        return self.settings.critic_input == "observations_actions"

    def new_critic(self, outputs: int = 1) -> Critic:
        images = central.team_images(self.spec, self.settings.critic_input)
        return self.make_critic(outputs, central=True, images=images)

    def critic_outputs(self, critic: Critic, batch: Batch, features: tf.Tensor) -> tf.Tensor:
        memory = features if self.settings.critic_memory else None
        return critic(
            central.own_features(self.spec, batch, memory, self.config.network.blind),
            central.team_features(self.spec, batch, self.settings.critic_input),
            central.joint_actions(self.spec, batch) if self.sees_actions else None,
        )
