"""Fills the slots of a batch that must not matter with other values."""

import numpy as np
import tensorflow as tf

from tfcf.batch import Batch
from tfcf.spec import EnvSpec

# Finite, because a matrix product's gradient turns even a masked NaN into NaN weights.
_SIZE = 50.0


def with_garbage(spec: EnvSpec, batch: Batch) -> Batch:
    """`batch`, changed wherever no valid step reads it or bootstraps from it.

    That is: the rewards of invalid steps, padding, the observation after a true end, and the
    observations and actions of absent agents.
    """
    rng = np.random.default_rng(0)
    valid, acting = batch.valid.numpy(), batch.acting.numpy()
    goes_on = valid & ~batch.terminated.numpy()
    needed = np.pad(valid, ((0, 1), (0, 0))) | np.pad(goes_on, ((1, 0), (0, 0)))
    agent_needed = needed[..., None] & batch.alive.numpy()

    def replaced(
        tensor: tf.Tensor, kept: np.ndarray, garbage: np.ndarray | None = None
    ) -> tf.Tensor:
        if garbage is None:
            garbage = _SIZE * rng.standard_normal(tuple(tensor.shape))
        kept = kept.reshape(kept.shape + (1,) * (len(tensor.shape) - kept.ndim))
        return tf.where(kept, tensor, tf.cast(garbage, tensor.dtype))

    parts = [rng.integers(size, size=agent_needed.shape) for size in spec.choices]
    draws = [*parts, *rng.uniform(-1, 1, (spec.num_continuous, *agent_needed.shape))]
    other_actions = np.stack(draws, -1).reshape(agent_needed.shape + spec.action_shape)
    actions = replaced(batch.entry_actions, agent_needed, other_actions)
    return batch.replace(
        observations=replaced(batch.observations, agent_needed),
        state=replaced(batch.state, needed),
        actions=actions[:-1],
        next_actions=actions[-1],
        log_probs=replaced(batch.log_probs, acting, -rng.uniform(0, 5, acting.shape)),
        rewards=replaced(batch.rewards, valid),
        agent_rewards=replaced(batch.agent_rewards, valid),
    )
