"""What a central critic is shown. Targets, training and the bootstrap all take it from here."""

import tensorflow as tf

from tfcf.batch import Batch
from tfcf.networks.actions import encode_actions
from tfcf.networks.layers import image_features
from tfcf.spec import EnvSpec, ImageShape


def team_images(spec: EnvSpec, critic_input: str) -> tuple[ImageShape, ...]:
    """The images that lead `team_features`."""
    if critic_input == "state":
        return spec.state_images
    return tuple(shape for agent in spec.agents for shape in agent.images)


def team_features(spec: EnvSpec, batch: Batch, critic_input: str) -> tf.Tensor:
    """The state, or all observations joined with their images first, [T + 1, B, *]."""
    if critic_input == "state":
        return batch.state
    seen = _seen(batch)
    if not team_images(spec, critic_input):
        return tf.reshape(seen, [*seen.shape[:2], -1])
    pixels = [image_features(agent.images) for agent in spec.agents]
    images = [seen[:, :, index, :count] for index, count in enumerate(pixels)]
    return tf.concat(images + [seen[:, :, index, count:] for index, count in enumerate(pixels)], -1)


def own_features(
    spec: EnvSpec, batch: Batch, memory: tf.Tensor | None, blind: bool = False
) -> tf.Tensor:
    """Each agent's observation, and its `memory` if given, [T + 1, B, N, *].

    Images reach the critic through that memory, so they are left out unless the actor is `blind`.
    """
    pixels = 0 if blind else max(image_features(agent.images) for agent in spec.agents)
    seen = _seen(batch)[..., pixels:]
    return seen if memory is None else tf.concat([seen, memory], -1)


def joint_actions(spec: EnvSpec, batch: Batch) -> tf.Tensor:
    """The encoded action at each entry, zero for absent agents, [T + 1, B, N, E]."""
    return tf.where(batch.present[..., None], encode_actions(spec, batch.entry_actions), 0.0)


def _seen(batch: Batch) -> tf.Tensor:
    return tf.where(batch.present[..., None], batch.observations, 0.0)
