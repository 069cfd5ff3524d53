"""Branches in Python environments, which are played from a snapshot before each real step."""

from typing import Any

import numpy as np
import tensorflow as tf

from tfcf import ops
from tfcf.augment.branch import Branch
from tfcf.batch import ENTRY_FIELDS, Batch
from tfcf.distribute.replicas import Replicas
from tfcf.envs.host import BranchingEnvs, HostStep
from tfcf.errors import RunError
from tfcf.extras import Branches
from tfcf.ops.random import BRANCH
from tfcf.step import Step

ADVICE = (
    "snapshot() must return a copy of everything that step() reads or changes, random generators "
    "and wrappers included, and restore() must leave that copy fit to use again."
)


class HostBranches:
    def __init__(self, branch: Branch, replicas: Replicas) -> None:
        self.branch, self.learner = branch, branch.learner
        self._propose = replicas.function(replicas.compile(self._proposals))

    def play(self, envs: BranchingEnvs, step: Step, *decision: Any) -> Branches:
        """One step's branches, as arrays [B, J, ...]. The environments stay where they are.

        `decision` is the rest of the arguments of `_proposals`.
        """
        actions, share = (x.numpy() for x in self._propose(step, *decision))
        return self._branches(envs.branch(actions, share > 0), actions, share)

    def require_factual(self, branches: Branches, real: HostStep) -> None:
        """Every step checks the snapshots once more: its factual branch has to be the real step."""
        for name in (*ENTRY_FIELDS, "agent_rewards"):
            differs = getattr(branches, name)[:, 0] != getattr(real, name)
            wrong = differs.reshape(len(differs), -1).any(1) & (branches.share[:, 0] > 0)
            if wrong.any():
                raise RunError(
                    f"Environment {wrong.argmax()}: after restore(), the same actions gave other "
                    f"{name.removeprefix('agent_')} than before it. {ADVICE}"
                )

    def blank(self) -> dict[str, tf.Tensor]:
        """The extras of one step of one row."""
        spec = self.learner.spec
        zeros = Batch.zeros(spec, 0, 1, 1 + self.branch.count * spec.num_agents)
        ends = HostStep(
            *(getattr(zeros, name, zeros.valid)[:1].numpy() for name in HostStep._fields)
        )
        branches = self._branches(ends, zeros.actions.numpy(), zeros.rewards.numpy())
        return {name: tf.constant(value) for name, value in branches.to_extras().items()}

    def _branches(self, ends: HostStep, actions: np.ndarray, share: np.ndarray) -> Branches:
        return Branches(
            actions=actions,
            share=share * ends.valid,
            weight=np.full_like(share, self.branch.weight),
            rewards=ends.rewards,
            agent_rewards=ends.agent_rewards,
            discount=np.float32(self.learner.settings.gamma) * ~ends.terminated,
            **{name: getattr(ends, name) for name in ENTRY_FIELDS},
        )

    def _proposals(
        self,
        step: Step,
        hidden_state: tf.Tensor,
        taken: tf.Tensor,
        keys: tf.Tensor,
        clock: tf.Tensor,
    ) -> tuple[tf.Tensor, tf.Tensor]:
        step, keys = Step(*map(tf.convert_to_tensor, step)), ops.fold(keys, clock[0])
        return self.branch.propose(
            step, hidden_state, tf.convert_to_tensor(taken), ops.fold(keys, BRANCH)
        )
