"""The network that each agent runs on its own observations."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import keras
import tensorflow as tf

from tfcf.batch import Batch
from tfcf.config.schema import NetworkConfig
from tfcf.networks.actions import encode_actions
from tfcf.networks.cores import CORES
from tfcf.networks.entities import EntityEncoder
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
        self.encoder = self.entities = None
        if config.blind:
            # It reads the action mask in place of an observation, and that needs no encoder.
            self.width = spec.num_actions
        elif config.entities:
            self.entities = EntityEncoder(spec, config, group)
        elif config.encoder:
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

        If `headed`, it gives the outputs of the standard head on them. Under `network.entities`
        the rows that actions aim at follow the states, since `outputs` needs them.
        """
        seen, shown = _leading(observations, self.width), present
        plain = [*stamps, identities(seen)] if self.shows_id else [*stamps]
        if self.entities:
            last_actions = tf.where(present & ~first, last_actions, 0.0)
            seen, targets = self.entities.encode(tf.where(present, seen, 0.0), last_actions)
            states = self._core_states(tf.concat([seen, *plain], -1), first, memory, headed)
            return tf.concat([states, targets], -1)
        if self.encoder:
            seen, shown = on_rows(self.encoder, tf.where(present, seen, 0.0)), tf.constant(True)
        masked = [(shown, seen), (present & ~first, last_actions)]
        return self._core_states(pieces.fused(_joined, masked, plain), first, memory, headed)

    def outputs(self, features: tf.Tensor, hidden: int) -> tf.Tensor:
        """`states` or `Actor.features`, [..., n, *] -> the logits or Q values."""
        outputs = on_rows(self.head, _leading(features, hidden))
        if not self.entities:
            return outputs
        targets = features[..., features.shape[-1] - sum(self.entities.target_sizes) :]
        return self.entities.score(outputs, features[..., :hidden], targets)

    def _core_states(
        self, inputs: tf.Tensor, first: tf.Tensor, memory: tf.Tensor, headed: bool
    ) -> tf.Tensor:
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
        standard_head = not (self.settings.actor or self.towers[0].entities)
        if pieces.in_use() and self.settings.recurrent in CORES and standard_head:
            return self._through_towers(batch, batch.memory, headed=True)
        return self.head(self.states(batch, batch.memory))

    def features(self, batch: Batch) -> tf.Tensor:
        """What the head reads at every entry, [T + 1, B, N, hidden].

        Under `network.entities` it is wider: the rows that actions aim at come last.
        """
        states = self.states(batch, batch.memory)
        return states if self.towers[0].entities else _leading(states, self.settings.hidden)

    def head(self, features: tf.Tensor) -> tf.Tensor:
        """[..., N, hidden or H] -> [..., N, outputs]."""
        parts = [
            tower.outputs(members(features, group), self.settings.hidden)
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
        seen = tf.cast(steps.legal, tf.float32) if self.settings.blind else steps.observations
        inputs = [seen, last_actions, first, present, memory]
        if self.fingerprint is not None:
            stamp = getattr(steps, "extras", {}).get(FINGERPRINT)
            stamp = self.fingerprint() if stamp is None else stamp[:, :, None]
            inputs.append(tf.broadcast_to(stamp, [*steps.present.shape, stamp.shape[-1]]))
        parts = [
            tower.states(*(members(x, group) for x in inputs), headed=headed)
            for tower, group in zip(self.towers, self.groups, strict=True)
        ]
        return reunite(parts, self.groups)
