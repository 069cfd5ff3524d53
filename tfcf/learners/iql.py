"""Independent Q-learning, and the value decompositions that add a mixer to it."""

import tensorflow as tf

from tfcf import ops
from tfcf.batch import Batch
from tfcf.config.learners import QmixSettings, QSettings
from tfcf.learners import branch_losses
from tfcf.learners.base import Learner, Tensors
from tfcf.learners.loss import Loss
from tfcf.learners.returns import team_returns
from tfcf.networks.actions import ActionDistribution, EpsilonGreedy
from tfcf.networks.mixers import MonotonicMixer
from tfcf.replay.branches import Branches
from tfcf.replay.staleness import importance_mask


class IQL(Learner):
    """Each agent learns Q values of its own history, as if the others were part of the world."""

    Settings = QSettings
    off_policy = True
    action_kinds = ("discrete",)

    def build(self) -> None:
        outputs = self.spec.num_actions + self.settings.dueling
        self.actor, self.target_actor = self.make_actor(outputs), self.make_actor(outputs)

    def q_values(self, outputs: tf.Tensor, legal: tf.Tensor) -> tf.Tensor:
        """The network's outputs -> [..., N, A]."""
        if not self.settings.dueling:
            return outputs
        advantages, allowed = outputs[..., :-1], tf.cast(legal, tf.float32)
        sums, counts = (tf.reduce_sum(x, -1, True) for x in (advantages * allowed, allowed))
        return outputs[..., -1:] + advantages - tf.math.divide_no_nan(sums, counts)

    def policy(self, outputs: tf.Tensor, legal: tf.Tensor) -> ActionDistribution:
        return EpsilonGreedy(self.spec, self.q_values(outputs, legal), legal, self.epsilon)

    def losses(self, batch: Batch, targets: Tensors) -> dict[str, Loss]:
        q = self.q_values(self.actor.unroll(batch), batch.legal)
        target_q = self.q_values(self.target_actor.unroll(batch), batch.legal)
        best = ops.legal_argmax(q if self.settings.double_q else target_q, batch.legal)
        # Cut after selecting: outside XLA, the gradient of a wide slice is slow.
        taken = ops.select(q, batch.entry_actions)[:-1]
        losses = {
            "q_loss": self.q_loss(batch, taken, tf.stop_gradient(ops.select(target_q, best))),
            "q_taken": Loss(taken, batch.acting, 0),
        }
        if branches := Branches.of(batch):
            losses["branch_loss"] = self.branch_loss(batch, branches, q)
        return losses

    def q_loss(self, batch: Batch, taken: tf.Tensor, best: tf.Tensor) -> Loss:
        """The taken actions' Q [T, B, N], and the target network's best Q [T + 1, B, N]."""
        returns = self.returns(batch, best, self.settings.td_lambda, self.settings.n_step)
        return Loss(tf.square(taken - returns), importance_mask(batch))

    def branch_loss(self, batch: Batch, branches: Branches, q: tf.Tensor) -> Loss:
        return branch_losses.independent_q(self, batch, branches, q)


class VDN(IQL):
    """The team's Q is the sum of the present agents' (Sunehag et al. 2018)."""

    independent = False

    def mix(self, q: tf.Tensor, state: tf.Tensor, target: bool) -> tf.Tensor:
        """q [..., N], zero for absent agents, and state [..., S] -> the team's Q [...]."""
        return tf.reduce_sum(q, -1)

    def q_loss(self, batch: Batch, taken: tf.Tensor, best: tf.Tensor) -> Loss:
        settings = self.settings
        values = self.mix(tf.where(batch.present, best, 0.0), batch.state, target=True)
        returns = team_returns(batch, values, settings.gamma, settings.td_lambda, settings.n_step)
        team_q = self.mix(tf.where(batch.acting, taken, 0.0), batch.state[:-1], target=False)
        return Loss(tf.square(team_q - returns), batch.valid)

    def branch_loss(self, batch: Batch, branches: Branches, q: tf.Tensor) -> Loss:
        return branch_losses.mixed_q(self, batch, branches, q)


class QMIX(VDN):
    """The team's Q rises with each agent's, in a way that depends on the state."""

    Settings = QmixSettings

    def build(self) -> None:
        super().build()
        sizes = (self.spec.num_agents, self.settings.mixer_hidden, self.spec.state_images)
        self.mixer, self.target_mixer = MonotonicMixer(*sizes), MonotonicMixer(*sizes)

    def mix(self, q: tf.Tensor, state: tf.Tensor, target: bool) -> tf.Tensor:
        return (self.target_mixer if target else self.mixer)(q, state)
