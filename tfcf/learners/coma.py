"""Counterfactual multi-agent policy gradients (Foerster et al. 2018)."""

from tfcf.batch import Batch
from tfcf.config.learners import ComaSettings
from tfcf.learners.actor_critic import CentralActorCritic
from tfcf.learners.base import Tensors
from tfcf.learners.loss import Loss
from tfcf.networks.critic import Critic


class COMA(CentralActorCritic):
    """One Q per own action, given the others' actions; the baseline averages over the own one."""

    Settings = ComaSettings
    action_kinds = ("discrete",)
    sees_actions = True

    def build(self) -> None:
        super().build()
        self.target_critic = self.new_critic()

    def new_critic(self, outputs: int = 1) -> Critic:
        return super().new_critic(self.spec.num_actions)

    def targets(self, batch: Batch) -> Tensors:
        return self.q_targets(batch, self.target_critic)

    def losses(self, batch: Batch, targets: Tensors) -> dict[str, Loss]:
        return self.q_losses(batch, targets)
