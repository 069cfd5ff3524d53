"""Counterfactual multi-agent policy gradients (Foerster et al. 2018)."""

import tensorflow as tf

from tfcf.batch import Batch
from tfcf.config.learners import ComaSettings
from tfcf.learners.actor_critic import CentralActorCritic
from tfcf.learners.base import Tensors
from tfcf.learners.loss import Loss
from tfcf.networks.critic import Critic

# The actor follows the differences between Q values, which are often far smaller than the values.
# If each action had to fit the whole value by itself, its error in that would drown them.
_OWN_SHARE = 0.1


class COMA(CentralActorCritic):
    """One Q per own action, given the others' actions; the baseline averages over the own one."""

    Settings = ComaSettings
    action_kinds = ("discrete",)
    sees_actions = True

    def build(self) -> None:
        super().build()
        self.target_critic = self.new_critic()

    def new_critic(self, outputs: int = 1) -> Critic:
        return super().new_critic(self.spec.num_actions + self.settings.dueling)

    def critic_outputs(self, critic: Critic, batch: Batch, features: tf.Tensor) -> tf.Tensor:
        outputs = super().critic_outputs(critic, batch, features)
        if not self.settings.dueling:
            return outputs
        return outputs[..., -1:] + _OWN_SHARE * outputs[..., :-1]

    def targets(self, batch: Batch) -> Tensors:
        return self.q_targets(batch, self.target_critic)

    def losses(self, batch: Batch, targets: Tensors) -> dict[str, Loss]:
        return self.q_losses(batch, targets, self.settings.return_share)
