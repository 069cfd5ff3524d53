"""`TeamCodec` in TensorFlow ops, over flat named tensors, for a SavedModel to carry."""

import math
import re
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from tfcf.envs.python.codec import TeamCodec
from tfcf.envs.python.features import Layout

Place = tuple[str | int, ...]
Tensors = Mapping[str, tf.Tensor]


class GraphCodec:
    """Each leaf of each agent's spaces is one tensor that leads with the batch.

    Attributes:
        inputs, outputs: By tensor name: its agent, role, path in the space, shape and dtype.
    """

    def __init__(self, codec: dict[str, Any]) -> None:
        self.agents, self.spec = codec["agents"], TeamCodec.from_json(codec).spec
        self.inputs: dict[str, dict[str, Any]] = {}
        self.outputs: dict[str, dict[str, Any]] = {}
        self._names: dict[tuple[str, int, Place], str] = {}
        for i, agent in enumerate(self.agents):
            for path, leaf in _leaves(agent["observation"]):
                self._declare(self.inputs, "observation", i, path, *_observation_form(leaf))
            if choices := self.spec.agents[i].choices:
                size = math.prod(choices) if self.spec.two_level else sum(choices)
                self._declare(self.inputs, "mask", i, (), [size], "bool")
            for path, leaf in _leaves(agent["action"]):
                form = (leaf.get("shape", []), "float32" if leaf["kind"] == "box" else "int64")
                self._declare(self.outputs, "action", i, path, *form)

    def observations(self, inputs: Tensors) -> tf.Tensor:
        """float32 [B, N, O]."""
        rows = []
        for i, agent in enumerate(self.agents):
            blocks = self._features(inputs, i, agent["observation"], ())
            images_first = [block for _, block in sorted(blocks, key=lambda pair: not pair[0])]
            padding = self.spec.observation_size - self.spec.agents[i].observation_size
            rows.append(tf.pad(tf.concat(images_first, 1), [[0, 0], [0, padding]]))
        return tf.stack(rows, 1)

    def legal(self, inputs: Tensors, batch_size: tf.Tensor) -> tf.Tensor:
        """bool [B, N, A]."""
        rows = []
        for i, possible in enumerate(self.spec.possible_actions()):
            row = tf.tile(possible[None], [batch_size, 1])
            if name := self._names.get(("mask", i, ())):
                # Past the agent's own entries lie those of the choices that it lacks.
                own, size = np.cumsum(possible) - 1, inputs[name].shape[1]
                row &= tf.gather(inputs[name], own.clip(0, size - 1), axis=1) | (own >= size)
            rows.append(row)
        return tf.stack(rows, 1)

    def actions(self, actions: tf.Tensor) -> dict[str, tf.Tensor]:
        """The team's [B, N, ...] -> each leaf, in the environment's own units."""
        actions = actions[..., None] if self.spec.action_kind == "discrete" else actions
        outputs = {}
        for i, agent in enumerate(self.agents):
            choice, value = 0, len(self.spec.choices)
            for path, leaf in _leaves(agent["action"]):
                if leaf["kind"] == "box":
                    low, high = np.float32(leaf["low"]), np.float32(leaf["high"])
                    unit = actions[:, i, value : value + low.size]
                    part = tf.clip_by_value((low + high) / 2 + unit * (high - low) / 2, low, high)
                    value += low.size
                else:
                    count = len(leaf["sizes"])
                    part = (
                        tf.cast(actions[:, i, choice : choice + count], tf.int64) + leaf["starts"]
                    )
                    choice += count
                name = self._names["action", i, path]
                outputs[name] = tf.reshape(part, [-1, *leaf.get("shape", [])])
        return outputs

    def _features(
        self, inputs: Tensors, i: int, layout: Layout, path: Place
    ) -> list[tuple[bool, tf.Tensor]]:
        """Blocks [B, F] in order, each with whether it is an image."""
        if "parts" not in layout:
            value = inputs[self._names["observation", i, path]]
            return [("image" in layout, _leaf_features(layout, value))]
        parts = [self._features(inputs, i, part, (*path, key)) for key, part in _parts(layout)]
        if layout["kind"] != "one_of":
            return [block for part in parts for block in part]
        chosen = tf.one_hot(inputs[self._names["observation", i, (*path, "index")]], len(parts))
        return [
            (is_image, tf.where(chosen[:, k : k + 1] > 0, block, 0.0))
            for k, part in enumerate(parts)
            for is_image, block in part
        ] + [(False, chosen)]

    def _declare(
        self, table: dict[str, Any], role: str, i: int, path: Place, shape: list[int], dtype: str
    ) -> None:
        agent = self.agents[i]["name"]
        name = re.sub(r"[^a-z0-9]", "_", "_".join(map(str, (role, agent, *path))).lower())
        while name in table:
            name += "_"
        self._names[role, i, path] = name
        table[name] = {
            "role": role,
            "agent": agent,
            "path": list(path),
            "shape": [None, *shape],
            "dtype": dtype,
        }


def _parts(layout: Layout) -> Iterator[tuple[str | int, Layout]]:
    return zip(layout.get("keys", range(len(layout["parts"]))), layout["parts"], strict=True)


def _leaves(layout: Layout, path: Place = ()) -> Iterator[tuple[Place, Layout]]:
    if "parts" not in layout:
        yield path, layout
        return
    for key, part in _parts(layout):
        yield from _leaves(part, (*path, key))
    if layout["kind"] == "one_of":
        yield (*path, "index"), {"kind": "one_hot", "sizes": [len(layout["parts"])]}


def _observation_form(leaf: Layout) -> tuple[list[int], str]:
    if leaf["kind"] == "one_hot":
        return [len(leaf["sizes"])] if len(leaf["sizes"]) > 1 else [], "int64"
    return ([], "string") if leaf["kind"] == "text" else (leaf["shape"], "float32")


def _leaf_features(leaf: Layout, value: tf.Tensor) -> tf.Tensor:
    if leaf["kind"] == "one_hot":
        numbers = tf.reshape(value, [-1, len(leaf["sizes"])]) - leaf["starts"]
        return tf.concat([tf.one_hot(numbers[:, k], n) for k, n in enumerate(leaf["sizes"])], 1)
    if leaf["kind"] == "text":
        length, alphabet = leaf["length"], [ord(character) for character in leaf["characters"]]
        codes = tf.strings.unicode_decode(value, "UTF-8").to_tensor(-1, shape=[None, length])
        matches = tf.cast(tf.equal(codes[..., None], alphabet), tf.float32)
        return tf.reshape(matches, [-1, length * len(alphabet)])
    if "axes" in leaf:
        value = tf.transpose(value, [0, *(axis + 1 for axis in leaf["axes"])])
    low, high = leaf.get("range", (0.0, 1.0))
    return (tf.reshape(value, [tf.shape(value)[0], math.prod(leaf["shape"])]) - low) / (high - low)
