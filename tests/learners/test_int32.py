import pytest
import tensorflow as tf
from stories import DISCRETE, tiny_config

from tfcf.errors import UsageError
from tfcf.learners import IAC
from tfcf.learners.factory import make_learner
from tfcf.testing import learner_check


class Counting(IAC):
    def build(self):
        super().build()
        self.counter = tf.Variable(0, trainable=False)


def test_an_int32_variable_is_refused_where_a_gpu_is_listed(monkeypatch):
    config = tiny_config("iac", train__compile="auto")
    assert make_learner(DISCRETE, config, Counting).counter.dtype == tf.int32
    monkeypatch.setattr(tf.config, "list_logical_devices", lambda kind: [kind])
    with pytest.raises(UsageError, match=r"int32 variable counter/0\. Make it int64"):
        make_learner(DISCRETE, config, Counting)


def test_it_fails_the_check_anywhere(monkeypatch):
    monkeypatch.setattr(learner_check, "CHECKS", learner_check.CHECKS[:1])
    with pytest.raises(AssertionError, match=r"compiled equals eager: .*counter/0.*int64"):
        learner_check.check_learner(Counting, {"network.recurrent": "none"})
