"""Matrix games."""

import numpy as np
import pytest
import tensorflow as tf

from tfcf.config.schema import EnvConfig
from tfcf.envs.tasks import make_task
from tfcf.errors import UsageError

CUBE = np.arange(24).reshape(2, 4, 3).tolist()


def matrix(**kwargs):
    return make_task(EnvConfig(name="matrix", kwargs=kwargs))


@pytest.mark.parametrize(
    ("kwargs", "table"),
    [
        ({}, [[11, -30, 0], [-30, 7, 6], [0, 0, 5]]),
        ({"game": "penalty"}, [[10, 0, -100], [0, 2, 0], [-100, 0, 10]]),
        ({"payoff": CUBE}, CUBE),
        ({"payoff": [0.5, 2]}, [0.5, 2]),
    ],
)
def test_each_joint_action_pays_its_entry_to_all_and_ends_the_episode(kwargs, table):
    task, table = matrix(**kwargs), np.array(table)
    keys = tf.zeros(table.size, tf.int64)
    _, outcome = task.step(task.reset(keys), tf.constant(list(np.ndindex(table.shape))), keys)
    np.testing.assert_array_equal(outcome.rewards.numpy().T, [table.ravel()] * table.ndim)
    assert outcome.terminated.numpy().all() and not outcome.truncated.numpy().any()


def test_padding_is_illegal():
    task = matrix(payoff=CUBE)
    legal = task.observe(task.reset(tf.zeros(1, tf.int64))).legal[0]
    np.testing.assert_array_equal(legal, [[1, 1, 0, 0], [1, 1, 1, 1], [1, 1, 1, 0]])


@pytest.mark.parametrize("payoff", [[[1, 2], [3]], [], 3, [["a"]], [[1, None]], [1e300], {"a": 1}])
def test_a_bad_table_is_refused(payoff):
    with pytest.raises(UsageError, match="payoff must be nested lists of numbers"):
        matrix(payoff=payoff)
