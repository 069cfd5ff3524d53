"""The baselines of the COMA paper: independent actor-critic, and a central state value."""

from tfcf.batch import Batch
from tfcf.config.learners import CentralVSettings, IacSettings
from tfcf.config.schema import Config
from tfcf.learners.actor_critic import ActorCritic, CentralActorCritic
from tfcf.learners.base import Tensors
from tfcf.learners.loss import Loss
from tfcf.networks.critic import Critic
from tfcf.spec import EnvSpec


class IAC(ActorCritic):
    """Each agent's critic is a second head on its own memory, and gives V or one Q per action."""

    Settings = IacSettings

    def __init__(self, spec: EnvSpec, config: Config) -> None:
        super().__init__(spec, config)
        self.learns_q = self.settings.critic == "q"
        if self.learns_q:
            self.action_kinds = ("discrete",)

    def build(self) -> None:
        super().build()
        if self.learns_q:
            self.target_critic = self.new_critic()

    def new_critic(self) -> Critic:
        return self.make_critic(self.spec.num_actions if self.learns_q else 1)

    def targets(self, batch: Batch) -> Tensors:
        return self.q_targets(batch, self.target_critic) if self.learns_q else {}

    def losses(self, batch: Batch, targets: Tensors) -> dict[str, Loss]:
        return self.q_losses(batch, targets) if self.learns_q else self.v_losses(batch)


class CentralV(CentralActorCritic):
    """Decentralised actors, with advantages from a central state value."""

    Settings = CentralVSettings

    def losses(self, batch: Batch, targets: Tensors) -> dict[str, Loss]:
        return self.v_losses(batch)
