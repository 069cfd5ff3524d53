"""Lets the built-in networks learn from an input that is all zeros.

A constant observation or state is such an input, once it is normalised. With Keras's biases of 0,
every hidden unit would then sit at 0, where neither a ReLU nor an absolute value has a slope.
"""

from collections.abc import Iterable
from typing import Any

import keras

from tfcf.networks import Actor, Critic, MonotonicMixer
from tfcf.networks.critic import CriticTower, SplitCritic

# Any positive bias gives a ReLU its slope, and these are too small to change any other input.
_SLIGHT, _SLIGHT_IN_FLOAT16 = 1e-12, 1e-4
# A mixer multiplies its two layers' weights, so each needs a real size for the other to learn.
_MIXER = 0.05


def lift_biases(networks: Iterable[Any]) -> None:
    """Call it before the networks are first run, which is when they make their weights."""
    for network in networks:
        if isinstance(network, list | tuple | dict):
            lift_biases(network.values() if isinstance(network, dict) else network)
        elif isinstance(network, MonotonicMixer):
            for part in (network.first_weights, network.second_weights, network.second_bias):
                part.stack[0].bias_initializer = keras.initializers.Constant(_MIXER)
        elif isinstance(network, Actor):
            _lift_slightly(tower.embed for tower in network.towers)
        elif isinstance(network, SplitCritic):
            lift_biases(network.parts)
        elif isinstance(network, Critic):
            _lift_slightly(tower.own for tower in network.towers if isinstance(tower, CriticTower))


def _lift_slightly(layers: Iterable[keras.layers.Dense]) -> None:
    for layer in layers:
        start = _SLIGHT_IN_FLOAT16 if layer.compute_dtype == "float16" else _SLIGHT
        layer.bias_initializer = keras.initializers.Constant(start)
