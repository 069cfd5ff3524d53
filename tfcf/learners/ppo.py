"""Proximal policy optimisation (Schulman et al. 2017), with independent critics or a central one.

A batch has T steps of B sequences, with N agents.
"""

import tensorflow as tf

from tfcf.batch import Batch
from tfcf.config.learners import MappoSettings, PpoSettings
from tfcf.learners import branch_losses, central
from tfcf.learners.actor_critic import ActorCritic
from tfcf.learners.loss import Loss, Tensors, explained_variance
from tfcf.learners.phases import Schedule
from tfcf.networks import ActionDistribution, Critic

# A ratio beyond e^±20 is clipped or hopeless anyway; the bound keeps it finite.
_MAX_LOG_RATIO = 20.0


class IPPO(ActorCritic):
    """de Witt et al. 2020. Each agent's critic is a second head on its own history."""

    Settings = PpoSettings
    importance_weighted = True

    def schedule(self) -> Schedule:
        settings = self.settings
        return Schedule(
            settings.epochs, settings.minibatches, settings.chunk_length, settings.critic_steps
        )

    def critic_outputs(self, critic: Critic, batch: Batch, features: tf.Tensor) -> tf.Tensor:
        """V, [T + 1, B, N, 1]."""
        # A blind actor's features hold no observation, but its critic is not blind.
        blind = self.config.network.blind
        return critic(central.own_features(self, batch, features) if blind else features)

    def targets(self, batch: Batch) -> Tensors:
        """The λ-returns y and the advantages y - V, which stay fixed through all the epochs."""
        outputs = self.critic_outputs(self.critic, batch, self.policy_features(batch))[..., 0]
        values = self.value_scale.denormalize(outputs)
        returns = self.critic_returns(batch, values)
        return {
            "returns": returns,
            "advantages": self.scale_advantages(batch, returns - values[:-1], center=True),
            "old_outputs": outputs[:-1],
            # Empty unless counterfactual replay has put branches in the batch.
            **branch_losses.v_targets(self, batch),
        }

    def critic_loss(self, batch: Batch, outputs: tf.Tensor, returns: tf.Tensor) -> Loss:
        """The Huber loss of V against y. Both are [T, B, N]."""
        error = tf.abs(outputs - self.value_scale.normalize(returns))
        inner = tf.minimum(error, self.settings.huber_delta) if self.settings.huber_delta else error
        return Loss(inner * (error - 0.5 * inner), batch.acting)

    def ratio(self, batch: Batch, policy: ActionDistribution) -> tf.Tensor:
        """r = π(u | τ) / π_old(u | τ), [T, B, N]."""
        change = tf.where(batch.acting, policy.log_prob(batch.actions) - batch.log_probs, 0.0)
        if self.settings.joint_ratio:
            # The team-mates' share is constant to an agent, or each gradient would count N times.
            change += tf.stop_gradient(tf.reduce_sum(change, -1, keepdims=True) - change)
        return tf.exp(tf.clip_by_value(change, -_MAX_LOG_RATIO, _MAX_LOG_RATIO))

    def actor_loss(self, batch: Batch, policy: ActionDistribution, advantages: tf.Tensor) -> Loss:
        """The clipped surrogate: -min(r A, clip(r, 1 - ε, 1 + ε) A). advantages are [T, B, N]."""
        ratio, clip = self.ratio(batch, policy), self.settings.clip
        clipped = tf.clip_by_value(ratio, 1 - clip, 1 + clip)
        surrogate = tf.minimum(ratio * advantages, clipped * advantages)
        if cap := self.settings.dual_clip:
            surrogate = tf.where(advantages < 0, tf.maximum(surrogate, cap * advantages), surrogate)
        return Loss(-surrogate, batch.actor_mask)

    def losses(self, batch: Batch, targets: Tensors) -> dict[str, Loss]:
        returns = branch_losses.with_less_noise(batch, targets["returns"], targets)
        features = self.policy_features(batch)
        policy = self.policy_at(batch, features)
        outputs = self.critic_outputs(self.critic, batch, features)[:-1, ..., 0]
        critic_loss = self.critic_loss(batch, outputs, returns)
        if limit := self.settings.value_clip:
            old = targets["old_outputs"]
            clipped = old + tf.clip_by_value(outputs - old, -limit, limit)
            clipped_loss = self.critic_loss(batch, clipped, returns).values
            critic_loss = critic_loss._replace(values=tf.maximum(critic_loss.values, clipped_loss))
        ratio, mask = self.ratio(batch, policy), batch.actor_mask
        return {
            "critic_loss": critic_loss,
            "actor_loss": self.actor_loss(batch, policy, tf.stop_gradient(targets["advantages"])),
            **self.regularizers(batch, policy),
            # The rest have weight 0, so they are only logged.
            "ratio_error": Loss(tf.abs(ratio - 1), mask, 0),
            "approx_kl": Loss(ratio - 1 - tf.math.log(ratio), mask, 0),
            "clip_fraction": Loss(tf.where(abs(ratio - 1) > self.settings.clip, 1.0, 0.0), mask, 0),
            **explained_variance(self.value_scale.denormalize(outputs), returns, batch.acting),
        }


class MAPPO(IPPO):
    """IPPO with a central critic V(s) (Yu et al. 2022)."""

    Settings = MappoSettings
    independent = False

    def new_critic(self) -> Critic:
        return self.make_critic(central=True, images=central.team_images(self))

    def critic_outputs(self, critic: Critic, batch: Batch, features: tf.Tensor) -> tf.Tensor:
        """V(s), [T + 1, B, N, 1]."""
        sees_actions = self.settings.critic_input == "observations_actions"
        return critic(
            central.own_features(self, batch, features),
            central.team_features(self, batch),
            central.joint_actions(self, batch) if sees_actions else None,
        )
