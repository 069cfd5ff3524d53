"""A model of your own for learned branches: here, one linear map of the whole team's step."""

import keras
import tensorflow as tf

import tfcf
from tfcf.envs import View
from tfcf.replay import EnvModel, Prediction


class LinearModel(EnvModel):
    """For tasks without masks, deaths or true ends, and whose state joins the observations."""

    def __init__(self, spec: tfcf.envs.EnvSpec, scales: object) -> None:
        super().__init__(spec, scales)
        self.dense = keras.layers.Dense(spec.state_size + 1, kernel_initializer="zeros")

    def predict(self, view: View, actions: tf.Tensor) -> Prediction:
        chosen = tf.reshape(tf.one_hot(actions, self.spec.num_actions), [actions.shape[0], -1])
        outputs = self.dense(tf.concat([self.scales.state.normalize(view.state), chosen], -1))
        state = view.state + self.scales.state_changes.denormalize(outputs[:, 1:])
        reward = self.scales.rewards.denormalize(outputs[:, 0])
        return Prediction(
            observations=tf.reshape(state, view.observations.shape),
            state=state,
            rewards=reward,
            agent_rewards=tf.broadcast_to(reward[:, None], actions.shape),
            action_mask=tf.fill(view.legal.shape, 20.0),
            alive=tf.fill(actions.shape, 20.0),
            terminated=tf.fill(reward.shape, -20.0),
        )


SETTINGS = {
    "env.name": "spread",
    "env.num_envs": 16,
    "learner.name": "vdn",
    "replay.counterfactual": [
        {"branch": {"simulator": "learned", "model": {"network": "examples.own_model:LinearModel"}}}
    ],
    "train.rollout_length": 26,
    "train.total_steps": 20_000,
}

if __name__ == "__main__":
    tfcf.train(tfcf.load_config(None, SETTINGS))
