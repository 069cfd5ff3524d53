"""After a NaN, the advice fits its cause and the newest checkpoint is sound."""

import numpy as np
import pytest
import tensorflow as tf
import tiny_runs as tiny

import tfcf
from tfcf.errors import RunError
from tfcf.learners import IAC

EVERY_UPDATE = {"train.checkpoint_every": 4, "train.keep_checkpoints": 1, "train.total_steps": 40}


class Growing(tfcf.Callback):
    """From the second update on, multiplies a network's weights by `factor`."""

    def __init__(self, network, factor):
        self.network, self.factor = network, factor

    def on_update_end(self, progress, metrics):
        for weight in getattr(progress.learner, self.network).weights * (progress.update > 1):
            weight.assign(weight * self.factor)


@pytest.mark.parametrize(
    ("network", "factor", "message"),
    [
        ("critic", 1e3, r"The update gave.*diverged.*Lower learner\.critic_lr"),
        ("actor", 1e30, r"the policy's logits.*diverged.*Lower learner\.lr"),
        ("critic", np.nan, "No checkpoint was written"),
    ],
)
def test_the_newest_checkpoint_is_from_before_the_weights_grew(tmp_path, network, factor, message):
    with pytest.raises(RunError, match=f"{message}.*checkpoint at 4 steps"):
        tiny.train(tmp_path, EVERY_UPDATE, callbacks=[Growing(network, factor)])
    assert tiny.newest(tmp_path).header["progress"]["update"] == 1
    assert bool(list(tmp_path.glob("checkpoints/*.diverged.npz"))) == np.isfinite(factor)


class LogOfZero(IAC):
    def critic_loss(self, batch, outputs, returns):
        return tfcf.Loss(tf.math.log(0 * outputs), batch.acting)


class RootOfZero(IAC):
    def critic_loss(self, batch, outputs, returns):
        return tfcf.Loss(tf.sqrt(0 * outputs), batch.acting)


FLOAT16 = {"network.precision": "mixed_float16"}


@pytest.mark.parametrize(
    ("kind", "keys", "field", "value", "advice"),
    [
        (LogOfZero, {}, "rewards", 1, "ordinary size. Look in the loss"),
        (RootOfZero, {}, "rewards", 1, "The losses are finite"),
        (IAC, {"learner.normalize_values": False}, "rewards", 1e30, r"rewards reaches 1.0e\+30"),
        (IAC, FLOAT16, "observations", 1e6, "observations reaches .* mixed_float16 overflows"),
        (LogOfZero, FLOAT16, "rewards", 1, "mixed_bfloat16 or float32. If that does not help"),
    ],
)
def test_other_causes_are_not_blamed_on_the_learning_rate(kind, keys, field, value, advice):
    with tfcf.Experiment(tiny.config(keys), kind) as run:
        batch = run.collect()
        batch = batch.replace(**{field: value * tf.ones_like(getattr(batch, field))})
        with pytest.raises(RunError, match=advice) as error:
            run.update(batch)
    assert "lr" not in str(error.value)
