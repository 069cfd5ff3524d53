"""`train.compile: auto` on a CPU with a core to spare."""

import keras
import numpy as np
import pytest
import tensorflow as tf
import tiny_runs as tiny
from tiny_runs import LONGER, OFF_POLICY, StopAt, assert_same, train

from tfcf import ops
from tfcf.ops.pieces import Pieces
from tfcf.training.job import Job

AUTO = {"train.compile": "auto", "train.total_steps": 10_000, "learner.optimizer": "sgd"}


@pytest.fixture(autouse=True)
def spare_core(monkeypatch):
    monkeypatch.setattr("tfcf.training.replicas.has_spare_core", lambda: True)


@pytest.mark.parametrize(
    "keys",
    [{}, OFF_POLICY | {"network.recurrent": "lstm", "env.num_envs": 3}],
    ids=["coma", "iql-odd"],
)
def test_it_learns_what_eager_learns_and_resumes_to_the_same_bits(tmp_path, keys):
    train(tmp_path / "eager", LONGER, AUTO, keys, {"train.compile": "eager"}, callbacks=[StopAt(3)])
    train(tmp_path / "auto", LONGER, AUTO, keys, callbacks=[StopAt(3)])
    assert_same(tmp_path / "eager", tmp_path / "auto", atol=1e-5)
    if not keys:
        train(tmp_path / "resumed", LONGER, AUTO, callbacks=[StopAt(1)])
        train(tmp_path / "resumed", LONGER, AUTO, callbacks=[StopAt(3)], resume=True)
        assert_same(tmp_path / "auto", tmp_path / "resumed")


@pytest.mark.parametrize(
    ("keys", "halves", "pieces"),
    [
        ({}, True, True),
        ({"network.recurrent": "none"}, True, False),
        ({"env.num_envs": 1024}, True, False),
        ({"env.name": "spread", "env.kwargs.N": 9}, True, False),
        ({"train.compile": "xla"}, False, False),
    ],
)
def test_only_small_recurrent_updates_are_compiled_in_pieces(keys, halves, pieces):
    job = Job(tiny.config(AUTO, {"network.recurrent": "gru"}, keys))
    assert job.replicas.halves == halves
    assert (job.updater.replicas is not job.replicas) == pieces


@pytest.mark.parametrize("name", ["actor", "target_actor"])
@pytest.mark.parametrize(
    "keys",
    [
        {},
        {"network.recurrent": "lstm", "learner.sharing": "none"},
        {"network.encoder": "keras.layers:Dense"},
    ],
)
def test_halves_give_the_gradients_of_the_whole_even_where_none_is_expected(name, keys):
    job = Job(tiny.config(AUTO, OFF_POLICY, {"network.recurrent": "gru"}, keys))
    actor, batch = getattr(job.learner, name), job.collect(0).shards[0]
    assert actor.towers[0].core.expects_gradient == (name == "actor")

    def gradients():
        with tf.GradientTape() as tape:
            tape.watch(batch.observations)
            total = tf.reduce_sum(tf.sin(actor.unroll(batch)))
        return tape.gradient(total, [batch.observations, *actor.trainable_variables])

    halved = Pieces().around(gradients)()
    for tower in actor.towers:
        tower.core.expects_gradient = True
    for found, expected in zip(halved, gradients(), strict=True):
        assert np.any(expected)
        np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-5)


class Centred(keras.layers.Dense):
    def call(self, inputs):
        return super().call(inputs - tf.reduce_mean(inputs, 0))


@pytest.mark.parametrize("key", ["network.encoder", "network.actor"])
def test_a_users_layer_sees_all_the_rows(key):
    job = Job(tiny.config(LONGER, {"train.compile": "eager", key: f"{__name__}:Centred"}))
    unroll, batch = job.learner.actor.unroll, job.collect(0).shards[0]
    np.testing.assert_allclose(Pieces().around(unroll)(batch), unroll(batch), atol=1e-5)


@pytest.mark.parametrize("precision", ["mixed_float16", "mixed_bfloat16"])
def test_mixed_precision_learns_about_what_float32_learns(precision):
    def change(keys):
        job = Job(tiny.config(LONGER, AUTO, OFF_POLICY, keys))
        before = np.concatenate([w.numpy().ravel() for w in job.learner.actor.weights])
        job.store(job.collect(0).shards, 0)
        job.update(job.next_batch(0), 0)
        return np.concatenate([w.numpy().ravel() for w in job.learner.actor.weights]) - before

    exact, rough = change({"train.compile": "eager"}), change({"network.precision": precision})
    assert np.linalg.norm(rough - exact) < 0.1 * np.linalg.norm(exact)


def test_tensors_whose_shape_varies_are_not_compiled():
    pieces = Pieces()

    @tf.function
    @pieces.around
    def best(values, rows):
        values = tf.boolean_mask(values, rows)
        return ops.select(values, ops.legal_argmax(values, values < 4))

    assert best(tf.constant([[1.0, 2.0], [3.0, 4.0]]), tf.constant([False, True])) == [3.0]
    assert not pieces.programs
