"""Counterfactual multi-agent policy gradients (Foerster et al. 2018).

One central critic gives each agent a the values Q(s, (u⁻ᵃ, ·)) of all its own actions, with its
team-mates' actions u⁻ᵃ held fixed. The agent is credited with how much better the action that it
took was than its policy's average. A batch has T steps of B sequences, with N agents and A actions.
"""

import functools

import tensorflow as tf

from tfcf import ops
from tfcf.batch import Batch
from tfcf.config.learners import ComaSettings
from tfcf.errors import UsageError
from tfcf.learners import branch_losses, central
from tfcf.learners.actor_critic import ActorCritic
from tfcf.learners.loss import Loss, Tensors, explained_variance
from tfcf.networks import ActionDistribution, Critic, SplitCritic

# The actor follows the differences between Q values, which are often far smaller than the values.
# Under `dueling` the actions share one value, so that errors in it cannot drown those differences.
_DUELING_SCALE = 0.1


class COMA(ActorCritic):
    Settings = ComaSettings
    action_kinds = ("discrete",)
    independent = False

    def build(self) -> None:
        super().build()
        self.target_critic = self.new_critic()

    # The critic.

    @property
    def is_split(self) -> bool:
        return self.settings.dueling and self.settings.split_critic

    def new_critic(self) -> Critic:
        make = functools.partial(self.make_critic, central=True, images=central.team_images(self))
        if self.is_split:
            return SplitCritic(make(self.spec.num_actions), make(1))
        return make(self.spec.num_actions + self.settings.dueling)

    def critic_outputs(self, critic: Critic, batch: Batch, features: tf.Tensor) -> tf.Tensor:
        """Q(s, (u⁻ᵃ, ·)), [T + 1, B, N, A]. `Critic` hides each agent's own action from it."""
        outputs = critic(
            central.own_features(self, batch, features),
            central.team_features(self, batch),
            central.joint_actions(self, batch),
        )
        if not self.settings.dueling:
            return outputs
        value, terms = outputs[..., -1:], _DUELING_SCALE * outputs[..., :-1]
        if self.is_split:
            # Terms with a mean of 0 under the policy cannot stand in for the value. Otherwise its
            # errors would be put down to whichever actions the policy takes most.
            terms -= tf.reduce_sum(self._probs(batch, features) * terms, -1, keepdims=True)
        return value + terms

    def targets(self, batch: Batch) -> Tensors:
        """The critic's target y: TD(λ) on the target critic's Q of the actions taken next."""
        features, actions = self.policy_features(batch), batch.entry_actions
        q = self.value_scale.denormalize(self.critic_outputs(self.target_critic, batch, features))
        rewards = batch.rewards
        if self.is_split:
            # Much of a return is the luck of the later actions' draws. Their advantages measure
            # that luck, and have a mean of 0, so taking them off removes only noise.
            luck = ops.counterfactual_advantage(q, self._probs(batch, features), actions)
            luck = tf.reduce_sum(tf.where(batch.alive, luck, 0.0), -1)
            rewards -= tf.where(batch.terminated, 0.0, self.settings.gamma * luck[1:])
        returns = self.critic_returns(batch.replace(rewards=rewards), ops.select(q, actions))
        return {"returns": returns, **branch_losses.q_targets(self, self.target_critic, batch)}

    def _probs(self, batch: Batch, features: tf.Tensor) -> tf.Tensor:
        """π(· | τᵃ) at every time step, [T + 1, B, N, A], without gradient."""
        policy = self.team_policy.distribution(features, batch.action_mask, batch.entry_actions)
        return tf.stop_gradient(policy.probs)

    def critic_loss(self, batch: Batch, outputs: tf.Tensor, returns: tf.Tensor) -> Loss:
        """(Q(s, u) - y)², from the outputs for the actions taken and y, both [T, B, N]."""
        return Loss(tf.square(outputs - self.value_scale.normalize(returns)), batch.acting)

    # The actor.

    def baseline(self, batch: Batch, q: tf.Tensor, probs: tf.Tensor) -> tf.Tensor:
        """The counterfactual baseline Σ π(u' | τᵃ) Q(s, (u⁻ᵃ, u')). [T, B, N, A] -> [T, B, N]."""
        return tf.reduce_sum(probs * q, -1)

    def advantage(
        self, batch: Batch, q: tf.Tensor, probs: tf.Tensor, returns: tf.Tensor
    ) -> tf.Tensor:
        """Aᵃ = Q(s, u) - baseline, [T, B, N]: the paper's equation 4 if `return_share` is 0.

        A larger share trades the critic's error in Q(s, u) for the noise of its target y.
        """
        share = self.settings.return_share
        q_taken = (1 - share) * ops.select(q, batch.actions) + share * returns
        return q_taken - self.baseline(batch, q, probs)

    def actor_loss(self, batch: Batch, policy: ActionDistribution, advantages: tf.Tensor) -> Loss:
        """The policy gradient: -Aᵃ log π(uᵃ | τᵃ). advantages are [T, B, N]."""
        return Loss(-advantages * policy.log_prob(batch.actions), batch.actor_mask)

    def credit(self, batch: Batch) -> tf.Tensor:
        """The advantage by the critic alone, [T, B, N], which `tfcf credit` scores."""
        features = self.policy_features(batch)
        q = self.value_scale.denormalize(self.critic_outputs(self.critic, batch, features)[:-1])
        probs = self.policy_at(batch, features).probs
        return ops.select(q, batch.actions) - self.baseline(batch, q, probs)

    # One gradient step on both.

    def losses(self, batch: Batch, targets: Tensors) -> dict[str, Loss]:
        if self.team_policy.acts_in_turn:
            raise UsageError(
                "COMA's baseline holds the team-mates' actions fixed, so it needs a policy whose "
                "agents do not act in turn. Use mappo or central_v."
            )
        features, returns = self.policy_features(batch), targets["returns"]
        policy = self.policy_at(batch, features)
        outputs = self.critic_outputs(self.critic, batch, features)[:-1]
        q = self.value_scale.denormalize(outputs)
        advantages = self.advantage(batch, q, policy.probs, returns)
        # Not centred, because the baseline already gives them a mean of 0 in every state. They are
        # measured against the returns' spread: at their own size, the faintest preference of the
        # critic's would outweigh the entropy bonus, and the other actions would go untried.
        sampled = returns - tf.reduce_sum(policy.probs * q, -1) if self.is_split else None
        advantages = self.scale_advantages(batch, advantages, center=False, unit=sampled)
        actor_loss = self.actor_loss(batch, policy, advantages)
        return {
            "critic_loss": self.critic_loss(batch, ops.select(outputs, batch.actions), returns),
            "actor_loss": actor_loss,
            **self.regularizers(batch, policy),
            **explained_variance(ops.select(q, batch.actions), returns, batch.acting),
            # Empty unless counterfactual replay has put branches in the batch.
            **branch_losses.q_losses(self, batch, outputs, policy, targets, actor_loss),
        }
