"""`train.compile: auto` on a CPU with a core to spare."""

import pytest
import tiny_runs as tiny
from tiny_runs import LONGER, OFF_POLICY, StopAt, assert_same, train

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
