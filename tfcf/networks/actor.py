"""The network that each agent runs on its own observations."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import keras
import tensorflow as tf

from tfcf.batch import Batch
from tfcf.config.schema import NetworkConfig
from tfcf.networks.actions import encode_actions
from tfcf.networks.cores import CORES
from tfcf.networks.layers import ImageEncoder, Mlp, expect_width, users_layer
from tfcf.networks.sharing import Group, identities, members, on_rows, reunite
from tfcf.ops import pieces
from tfcf.spec import EnvSpec

FINGERPRINT = "fingerprint"


class Step(NamedTuple):
    """What the agents know when they act: one entry of the `Batch` fields of the same names."""

    observations: tf.Tensor
    legal: tf.Tensor
    present: tf.Tensor
    first: tf.Tensor
    last_actions: tf.Tensor


def memory_size(config: NetworkConfig) -> int:
    """H."""
    return CORES[config.recurrent].states * config.hidden if config.recurrent in CORES else 0


def _leading(features: tf.Tensor, count: int) -> tf.Tensor:
    """Outside XLA, even a slice that keeps everything has its gradient copied."""
    return features if features.shape[-1] == count else features[..., :count]


def _joined(masked: list[tuple[tf.Tensor, tf.Tensor]], plain: list[tf.Tensor]) -> tf.Tensor:
    """Features side by side. Those in `masked` come after a mask, and are 0 outside it."""
    return tf.concat([*(tf.where(mask, part, 0.0) for mask, part in masked), *plain], -1)


class Tower(keras.layers.Layer):
    """One group's encoder, core and head."""

    def __init__(self, spec: EnvSpec, config: NetworkConfig, group: Group, outputs: int) -> None:
        super().__init__()
        self.width = max(spec.agents[index].observation_size for index in group)
        self.shows_id = config.agent_id and len(group) > 1
        images = spec.agents[group[0]].images
        self.encoder = None
        if config.encoder:
            self.encoder = users_layer(config.encoder, "network.encoder", config.hidden)
        elif images:
            self.encoder = ImageEncoder(images)
        self.embed = keras.layers.Dense(config.hidden, "relu")
        self.recurrent = config.recurrent in CORES
        if self.recurrent:
            self.core = CORES[config.recurrent](config.hidden)
        else:
            self.core = keras.layers.Dense(config.hidden, "relu")
        if config.actor:
            self.head = users_layer(config.actor, "network.actor", outputs)
        else:
            self.head = Mlp([], outputs, scale=0.1)
        self.built = True

    def states(
        self,
        observations: tf.Tensor,
        last_actions: tf.Tensor,
        first: tf.Tensor,
        present: tf.Tensor,
        memory: tf.Tensor,
        *stamps: tf.Tensor,
        headed: bool,
    ) -> tf.Tensor:
        """Inputs [T, B, n, *] and memory [B, n, H] -> the core's states [T, B, n, *].

        If `headed`, it gives the outputs of the standard head on them.
        """
        seen, shown = _leading(observations, self.width), present
        if self.encoder:
            seen, shown = on_rows(self.encoder, tf.where(present, seen, 0.0)), tf.constant(True)
        masked = [(shown, seen), (present & ~first, last_actions)]
        ids = [identities(seen)] if self.shows_id else []
        inputs = pieces.fused(_joined, masked, [*stamps, *ids])
        if not self.recurrent:
            return on_rows(self.core, on_rows(self.embed, inputs))
        # Among pieces, what the loop does not take in is left uncompiled.
        embed = self.embed if pieces.in_use() and not self.encoder else None
        inputs = inputs if embed else on_rows(self.embed, inputs)
        steps, rows, agents, width = inputs.shape
        states = self.core.unroll(
            tf.reshape(inputs, [steps, rows * agents, width]),
            tf.reshape(first, [steps, rows * agents, 1]),
            tf.reshape(memory, [rows * agents, memory.shape[-1]]),
            embed,
            self.head.stack[0] if headed else None,
        )
        return tf.reshape(states, [steps, rows, agents, states.shape[-1]])


class Actor(keras.layers.Layer):
    """Observations, last actions and memory -> `outputs` numbers an agent: logits, or Q values.

    With a `fingerprint`, it also reads a batch's extra of that name, or else what that gives now.
    """

    fingerprint: Callable[[], tf.Tensor] | None = None

    def __init__(
        self, spec: EnvSpec, config: NetworkConfig, groups: Sequence[Group], outputs: int
    ) -> None:
        super().__init__()
        self.spec, self.settings, self.outputs = spec, config, outputs
        self.groups = tuple(groups)
        self.towers = [Tower(spec, config, group, outputs) for group in groups]
        self.built = True

    def step(self, step: Step, memory: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """One step [B, N, ...] -> outputs [B, N, outputs] and the next memory [B, N, H]."""
        states = self.states(Step(*(field[None] for field in step)), memory)[0]
        return self.head(states), states[..., : memory.shape[-1]]

    def unroll(self, batch: Batch) -> tf.Tensor:
        """The outputs at every entry, [T + 1, B, N, outputs]."""
        if pieces.in_use() and self.settings.recurrent in CORES and not self.settings.actor:
            return self._through_towers(batch, batch.memory, headed=True)
        return self.head(self.states(batch, batch.memory))

    def features(self, batch: Batch) -> tf.Tensor:
        """What the head reads at every entry, [T + 1, B, N, hidden]."""
        return _leading(self.states(batch, batch.memory), self.settings.hidden)

    def head(self, features: tf.Tensor) -> tf.Tensor:
        """[..., N, hidden or H] -> [..., N, outputs]."""
        features = _leading(features, self.settings.hidden)
        parts = [
            on_rows(tower.head, members(features, group))
            for tower, group in zip(self.towers, self.groups, strict=True)
        ]
        return expect_width(reunite(parts, self.groups), self.outputs, "network.actor")

    def states(self, steps: Batch | Step, memory: tf.Tensor) -> tf.Tensor:
        """Entries [T, B, N, ...] -> the memory after each, or the features if there is none."""
        return self._through_towers(steps, memory, headed=False)

    def expect_no_gradient(self) -> None:
        """A hint for target networks, which makes them faster and changes no result."""
        for tower in self.towers:
            if tower.recurrent:
                tower.core.expects_gradient = False

    def _through_towers(self, steps: Batch | Step, memory: tf.Tensor, headed: bool) -> tf.Tensor:
        last_actions = steps.observations[..., :0]
        if self.settings.last_action:
            last_actions = encode_actions(self.spec, steps.last_actions)
        first, present = steps.first[..., None], steps.present[..., None]
        inputs = [steps.observations, last_actions, first, present, memory]
        if self.fingerprint is not None:
            stamp = getattr(steps, "extras", {}).get(FINGERPRINT)
            stamp = self.fingerprint() if stamp is None else stamp[:, :, None]
            inputs.append(tf.broadcast_to(stamp, [*steps.present.shape, stamp.shape[-1]]))
        parts = [
            tower.states(*(members(x, group) for x in inputs), headed=headed)
            for tower, group in zip(self.towers, self.groups, strict=True)
        ]
        return reunite(parts, self.groups)
