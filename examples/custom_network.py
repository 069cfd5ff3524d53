"""Your own Keras layers as the encoder, the actor's head and the critic.

python -m examples.custom_network
"""

import keras
import tensorflow as tf

import tfcf


class Residual(keras.layers.Layer):
    """[rows, features] -> [rows, outputs]. tfcf passes `outputs`, and makes one for each group."""

    def __init__(self, outputs: int, width: int = 64) -> None:
        super().__init__()
        self.embed = keras.layers.Dense(width)
        self.norm = keras.layers.LayerNormalization()
        self.block = keras.layers.Dense(width, "gelu")
        self.out = keras.layers.Dense(outputs)

    def call(self, inputs: tf.Tensor) -> tf.Tensor:
        hidden = self.embed(inputs)
        return self.out(hidden + self.block(self.norm(hidden)))


def small_head(outputs: int) -> keras.layers.Layer:
    """A function that returns a layer will do too."""
    return keras.Sequential([keras.layers.Dense(32, "tanh"), keras.layers.Dense(outputs)])


def main(overrides: dict | None = None, out: str | None = None) -> dict:
    keys = {
        "env.name": "spread",
        "learner.name": "mappo",
        "network.encoder": "examples.custom_network:Residual",
        "network.actor": "examples.custom_network:small_head",
        "network.critic": "examples.custom_network:Residual",
        "train.total_steps": 500_000,
    }
    return tfcf.train(tfcf.load_config(keys, overrides), out=out).summary


if __name__ == "__main__":
    main()
