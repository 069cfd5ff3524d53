"""Parameter sharing: which agents use the same layers."""

import dataclasses
from collections.abc import Callable, Sequence

import numpy as np
import tensorflow as tf

from tfcf.errors import UsageError
from tfcf.spec import EnvSpec

Group = tuple[int, ...]


def agent_groups(spec: EnvSpec, sharing: str) -> list[Group]:
    """The agents' indices, in groups that share a network."""
    if sharing == "all":
        if len({agent.images for agent in spec.agents}) > 1:
            raise UsageError(
                "learner.sharing: 'all' needs every agent to see images of the same shapes. "
                "Use 'group' or 'none'."
            )
        return [tuple(range(spec.num_agents))]
    groups: dict[object, list[int]] = {}
    for index, agent in enumerate(spec.agents):
        key = index if sharing == "none" else dataclasses.replace(agent, name="")
        groups.setdefault(key, []).append(index)
    return [tuple(group) for group in groups.values()]


def members(tensor: tf.Tensor, group: Group) -> tf.Tensor:
    """[..., N, F] -> the group's [..., n, F]."""
    if len(group) == tensor.shape[-2]:
        return tensor
    if group[-1] - group[0] + 1 == len(group):
        return tensor[..., group[0] : group[-1] + 1, :]
    return tf.concat([tensor[..., index : index + 1, :] for index in group], -2)


def reunite(parts: Sequence[tf.Tensor], groups: Sequence[Group]) -> tf.Tensor:
    """Each group's [..., n, F] -> [..., N, F], in the agents' order."""
    joined = tf.concat(list(parts), -2)
    order = np.argsort(np.concatenate(groups))
    if (order == np.arange(len(order))).all():
        return joined
    return tf.concat([joined[..., index : index + 1, :] for index in order], -2)


def identities(like: tf.Tensor) -> tf.Tensor:
    """[..., n, F] -> one-hot ids within the group, [..., n, n]."""
    count = like.shape[-2]
    return tf.broadcast_to(tf.eye(count), [*like.shape[:-1], count])


def on_rows(layer: Callable[[tf.Tensor], tf.Tensor], inputs: tf.Tensor) -> tf.Tensor:
    """Applies a layer for [rows, F] to [..., F], and gives float32 whatever its precision."""
    outputs = layer(tf.reshape(inputs, [int(np.prod(inputs.shape[:-1])), inputs.shape[-1]]))
    return tf.reshape(tf.cast(outputs, tf.float32), [*inputs.shape[:-1], outputs.shape[-1]])
