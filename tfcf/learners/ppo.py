"""Proximal policy optimisation with independent critics (IPPO) or a central one (MAPPO)."""

import tensorflow as tf

from tfcf.batch import Batch
from tfcf.config.learners import MappoSettings, PpoSettings
from tfcf.learners import branch_losses
from tfcf.learners.actor_critic import ActorCritic, CentralActorCritic
from tfcf.learners.base import Schedule, Tensors
from tfcf.learners.loss import Loss
from tfcf.networks.actions import ActionDistribution

# A ratio beyond e^±20 is clipped or hopeless anyway; the bound keeps it finite.
_MAX_LOG_RATIO = 20.0


class IPPO(ActorCritic):
    """de Witt et al. 2020. Each agent's critic is a second head on its own memory."""

    Settings = PpoSettings
    importance_weighted = True

    def schedule(self) -> Schedule:
        settings = self.settings
        return Schedule(
            settings.epochs, settings.minibatches, settings.chunk_length, settings.critic_steps
        )

    def targets(self, batch: Batch) -> Tensors:
        outputs = self.critic_outputs(self.critic, batch, self.actor.features(batch))[..., 0]
        values = self.value_scale.denormalize(outputs)
        returns = self.critic_returns(batch, values)
        return {
            "returns": returns,
            "advantages": self.scale_advantages(batch, returns - values[:-1], center=True),
            "old_outputs": outputs[:-1],
            **branch_losses.v_critic_targets(self, batch),
        }

    def losses(self, batch: Batch, targets: Tensors) -> dict[str, Loss]:
        features = self.actor.features(batch)
        outputs = self.critic_outputs(self.critic, batch, features)[:-1, ..., 0]
        policy = self.policy_at(batch, features)
        returns = branch_losses.without_luck(batch, targets["returns"], targets)
        critic_loss = self.critic_loss(batch, outputs, returns)
        if limit := self.settings.value_clip:
            old = targets["old_outputs"]
            clipped = old + tf.clip_by_value(outputs - old, -limit, limit)
            worse = self.critic_loss(batch, clipped, returns).values
            critic_loss = critic_loss._replace(values=tf.maximum(critic_loss.values, worse))
        return {
            "critic_loss": critic_loss,
            **self.actor_losses(batch, policy, targets["advantages"]),
            "ratio_error": Loss(tf.abs(self.ratio(batch, policy) - 1), batch.actor_mask, 0),
        }

    def critic_loss(self, batch: Batch, outputs: tf.Tensor, returns: tf.Tensor) -> Loss:
        error = tf.abs(outputs - self.value_scale.normalize(returns))
        inner = tf.minimum(error, self.settings.huber_delta) if self.settings.huber_delta else error
        return Loss(inner * (error - 0.5 * inner), batch.acting)

    def actor_loss(self, batch: Batch, policy: ActionDistribution, advantages: tf.Tensor) -> Loss:
        ratio, clip = self.ratio(batch, policy), self.settings.clip
        gain = tf.minimum(
            ratio * advantages, tf.clip_by_value(ratio, 1 - clip, 1 + clip) * advantages
        )
        if cap := self.settings.dual_clip:
            gain = tf.where(advantages < 0, tf.maximum(gain, cap * advantages), gain)
        return Loss(-gain, batch.actor_mask)

    def ratio(self, batch: Batch, policy: ActionDistribution) -> tf.Tensor:
        """How much likelier each action is now than when it was played, [T, B, N]."""
        change = tf.where(batch.acting, policy.log_prob(batch.actions) - batch.log_probs, 0.0)
        if self.settings.joint_ratio:
            # The team-mates' share is constant to an agent, or each gradient would count N times.
            change += tf.stop_gradient(tf.reduce_sum(change, -1, keepdims=True) - change)
        return tf.exp(tf.clip_by_value(change, -_MAX_LOG_RATIO, _MAX_LOG_RATIO))


class MAPPO(IPPO, CentralActorCritic):
    """Yu et al. 2022."""

    Settings = MappoSettings
