"""The policy protocol: how a whole team acts, and how training replays what it did."""

from typing import Protocol

import tensorflow as tf

from tfcf.batch import Batch
from tfcf.networks.actions import ActionDistribution
from tfcf.step import Decision, Step


class TeamPolicy(Protocol):
    """Every method sees all N agents, so they may pass messages or decide one after another.

    Attributes:
        hidden_state_size: H, the numbers that each agent carries from one step to the next.
        acts_in_turn: An agent's choice depends on its team-mates' choices in the same step.
    """

    hidden_state_size: int
    acts_in_turn: bool

    def act(self, step: Step, hidden_state: tf.Tensor, keys: tf.Tensor) -> Decision:
        """One step of B teams, from hidden states [B, N, H]. All randomness is from `keys` [B]."""

    def unroll(self, batch: Batch) -> tuple[tf.Tensor, tf.Tensor]:
        """The agents' features [T + 1, B, N, F], and hidden states after each step [..., H]."""

    def distribution(
        self, features: tf.Tensor, action_mask: tf.Tensor, actions: tf.Tensor
    ) -> ActionDistribution:
        """The policy at some steps, from their features [..., N, F].

        One that acts in turn also reads the played `actions`, which are 0 for absent agents.
        """
