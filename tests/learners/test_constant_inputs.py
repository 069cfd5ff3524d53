"""A constant observation and state, which normalise to zeros, leave no network stuck."""

import numpy as np
import pytest
import tensorflow as tf
from stories import DISCRETE, story, tiny_config

from tfcf.learners.factory import make_learner


@pytest.mark.parametrize(
    ("name", "networks"),
    [("qmix", ["actor", "mixer"]), ("mappo", ["actor", "critic"]), ("iac", ["actor", "critic"])],
)
def test_gradients_reach_the_first_layers(name, networks):
    sizes = {"network__hidden": 16, "network__critic_hidden": 16}
    config = tiny_config(name, sharing="none", network__last_action=False, **sizes)
    learner = make_learner(DISCRETE, config)
    batch = story(learner)
    fields = ("observations", "state", "hidden_state")
    batch = batch.replace(**{field: tf.zeros_like(getattr(batch, field)) for field in fields})
    first_layers = {
        "actor": lambda: learner.actor.towers[0].embed,
        "critic": lambda: learner.critic.towers[0].own,
        "mixer": lambda: learner.mixer.first_bias.stack[0],
    }
    biases = [first_layers[network]().bias.value for network in networks]
    gradients, _ = learner.gradients(batch, learner.targets(batch), biases, tf.constant(1.0))
    assert all(np.abs(gradient).max() > 1e-6 for gradient in gradients)
