"""`tfcf credit`, where the true answer is known."""

import json
import re

import numpy as np
import pytest
import tensorflow as tf
from counterfactual_jobs import config, job
from numpy.testing import assert_allclose

import tfcf
from tfcf.analysis.credit import audit as auditing
from tfcf.analysis.credit import credit
from tfcf.analysis.credit.agreement import agreement
from tfcf.analysis.credit.page import page
from tfcf.errors import UsageError

COMA = {"env.name": "matrix", "learner.name": "coma", "env.num_envs": 64}


def audit(changes, rollouts):
    made = job([], changes)
    return made, auditing.audit(made.task, made.learner, made.replicas, rollouts)


def true_advantages(made, actions):
    batch = made.collect(0).shards[0]
    probs = made.learner.policy_at(batch, made.learner.actor.features(batch)).probs.numpy()[0, 0]
    payoff, (first, second) = made.task.payoff, actions.T
    baselines = [(probs[0] @ payoff)[second], (payoff @ probs[1])[first]]
    return (payoff[first, second] - baselines).T


def test_it_recovers_the_advantages_of_a_matrix_game_exactly():
    made, found = audit(COMA, 2)
    assert_allclose(found.credit, true_advantages(made, found.actions), atol=1e-5)
    assert not found.error.any()
    assert found.simulated_steps == 64 * 2 * 5
    expected = np.corrcoef(found.credit.ravel(), found.critic.ravel())[0, 1]
    figures = agreement(found)
    low, high = figures["correlation_interval"]
    assert low < figures["correlation"] == pytest.approx(expected) and expected < high
    assert figures["correlation_ceiling"] == 1


def test_drawn_alternatives_miss_the_answer_by_their_stated_error(monkeypatch):
    monkeypatch.setattr(auditing, "_MOST_BRANCHES", 0)
    made, found = audit(COMA, 200)
    misses = (found.credit - true_advantages(made, found.actions)) / found.error
    assert 0.8 < np.sqrt(np.mean(misses**2)) < 1.25


class PaysLater(tfcf.envs.Task):
    """The first agent's first action is paid two steps later, with noise. Nothing else counts."""

    spec = tfcf.envs.EnvSpec(tuple(tfcf.envs.AgentSpec(n, 1, (2,)) for n in ("<b>", "idle")), 1)

    def reset(self, keys):
        return tf.zeros_like(keys, tf.int32), tf.zeros_like(keys, tf.int32)

    def step(self, world, actions, keys):
        steps, chosen = world[0] + 1, tf.where(world[0] == 0, actions[:, 0], world[1])
        reward = tf.where(steps == 3, 8 * tf.cast(chosen, tf.float32), 0) + tfcf.ops.normal(keys)
        return (steps, chosen), tfcf.envs.Outcome(tf.stack([reward] * 2, 1), steps == 3, steps < 0)

    def observe(self, world):
        ones = tf.ones([world[0].shape[0], 2, 2])
        return tfcf.envs.View(ones[..., :1], ones[:, 0, :1], ones > 0, ones[..., 0] > 0)


def test_a_late_reward_is_credited_to_the_agent_and_step_that_earned_it():
    changes = {"env.name": "test_credit:PaysLater", "learner.gamma": 0.5, "train.rollout_length": 2}
    made, found = audit(changes, 2)
    expected = np.zeros((3, 2))
    expected[0, 0] = 0.25 * 8 * (found.actions[0, 0] - 0.5)
    assert_allclose(found.credit[: found.shown], expected, atol=1e-5)
    figures = agreement(found) | {"steps": 6, "episodes": 2}
    assert figures["correlation"] is None
    text = page(found, figures | {"mean_absolute_credit": {1: 0, 2: 0}}, made.task, made.config)
    assert "&lt;b&gt;" in text and "<b>" not in text and "no render method" in text


def test_a_critic_trained_on_branches_agrees_with_the_truth_on_a_whole_page(tmp_path):
    still = {"learner.lr": 0.0, "learner.critic_lr": 0.03, "learner.epsilon_end": 0.5}
    run = {"train.compile": "graph", "train.total_steps": 12_000, "network.critic_hidden": 32}
    tfcf.train(config(["branch"], COMA, still, run), out=tmp_path / "run")
    figures = json.loads(json.dumps(credit(tmp_path / "run", tmp_path / "new" / "credit.html")))
    assert figures["correlation"] > 0.98
    assert figures["correlation_error"] < 0.01
    text = (tmp_path / "new" / "credit.html").read_text()
    assert f"r = {figures['correlation']:.2f}" in text and "data:image/png" in text
    assert not re.search(r"https?:|href=", text)


def test_refusals(tmp_path):
    with pytest.raises(UsageError, match="HTML file"):
        credit(tmp_path, tmp_path / "config.yaml")
    python = {"env.name": "pettingzoo", "env.id": "examples.pettingzoo_env"}
    tfcf.train(config([], python, {"env.kwargs.max_steps": 1}), out=tmp_path)
    with pytest.raises(UsageError, match="only tensor tasks"):
        credit(tmp_path, tmp_path / "credit.html")
