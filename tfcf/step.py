"""What a policy is given, and what it gives back, in one step of B teams."""

from typing import NamedTuple

import tensorflow as tf


class Step(NamedTuple):
    """What the agents know when they act: one time step of a `Batch`, each [B, N, ...]."""

    observations: tf.Tensor
    legal: tf.Tensor
    present: tf.Tensor
    first: tf.Tensor
    last_actions: tf.Tensor

    @property
    def action_mask(self) -> tf.Tensor:
        return self.legal

    @property
    def alive(self) -> tf.Tensor:
        return self.present

    @property
    def episode_start(self) -> tf.Tensor:
        return self.first


class Decision(NamedTuple):
    """What the agents do.

    Attributes:
        actions: [B, N, ...], played in training.
        log_probs: [B, N], of those actions.
        greedy: [B, N, ...], played in evaluation.
        memory: [B, N, H], the next step's `hidden_state`.
    """

    actions: tf.Tensor
    log_probs: tf.Tensor
    greedy: tf.Tensor
    memory: tf.Tensor

    @property
    def hidden_state(self) -> tf.Tensor:
        return self.memory
