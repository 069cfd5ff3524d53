"""The built-in spread against mpe2's."""

import numpy as np
import pytest
import tensorflow as tf

from tfcf.config.schema import EnvConfig
from tfcf.envs.spread import World
from tfcf.envs.tasks import make_task


def world_of(env):
    raw = env.unwrapped
    return World(
        tf.constant([[agent.state.p_pos for agent in raw.world.agents]], tf.float32),
        tf.constant([[agent.state.p_vel for agent in raw.world.agents]], tf.float32),
        tf.constant([[mark.state.p_pos for mark in raw.world.landmarks]], tf.float32),
        tf.constant([raw.steps]),
    )


@pytest.mark.parametrize(
    "kwargs",
    [
        {},
        {"N": 1, "max_cycles": 4},
        {"N": 7, "local_ratio": 0.2},
        {"N": 4, "continuous_actions": True},
        {"N": 5, "num_agent_neighbors": 2, "num_landmark_neighbors": 7, "max_cycles": 5},
        {"N": 5, "radius": 0.9, "max_cycles": 5},
        {"N": 5, "radius": 1.1, "num_agent_neighbors": 1, "knn_mode": "masked", "max_cycles": 5},
        {"terminate_on_success": True, "max_cycles": 1},
    ],
)
def test_spread_matches_mpe2_step_for_step(kwargs):
    env = pytest.importorskip("mpe2.simple_spread_v4").parallel_env(**kwargs)
    task = make_task(EnvConfig(name="spread", kwargs=kwargs))
    names = env.possible_agents
    assert [agent.name for agent in task.spec.agents] == names
    assert task.spec.state_size == env.state_space.shape[0]
    env.reset(seed=0)
    if kwargs.get("terminate_on_success"):
        raw = env.unwrapped.world
        for agent, mark in zip(raw.agents, raw.landmarks, strict=True):
            agent.state.p_pos = mark.state.p_pos + 0.05
    rng = np.random.default_rng(0)
    while env.agents:
        if kwargs.get("continuous_actions"):
            theirs = rng.random((len(names), 5), np.float32)
            ours = 2 * theirs - 1
        else:
            ours = theirs = rng.integers(5, size=len(names), dtype=np.int32)
        world, outcome = task.step(world_of(env), tf.constant(ours[None]), tf.zeros(1, tf.int64))
        seen, rewards, terminated, truncated, _ = env.step(dict(zip(names, theirs, strict=True)))
        view = task.observe(world)
        np.testing.assert_allclose(view.observations[0], [seen[a] for a in names], atol=1e-4)
        np.testing.assert_allclose(view.state[0], env.state(), atol=1e-4)
        np.testing.assert_allclose(outcome.rewards[0], [rewards[a] for a in names], atol=1e-4)
        assert outcome.terminated[0] == terminated[names[0]]
        assert outcome.truncated[0] == truncated[names[0]]


def test_a_start_is_uniform_and_follows_its_own_key():
    task = make_task(EnvConfig(name="spread"))
    world = task.reset(tf.range(500, dtype=tf.int64))
    points = np.concatenate([world.positions, world.landmarks], 1).reshape(500, -1)
    assert np.abs(points).max() < 1
    np.testing.assert_allclose(np.cov(points.T), np.eye(12) / 3, atol=0.06)
    alone = task.reset(tf.constant([7], tf.int64))
    np.testing.assert_array_equal(alone.landmarks[0], world.landmarks[7])


def test_agents_on_one_spot_stay_finite():
    task = make_task(EnvConfig(name="spread"))
    keys = tf.zeros(1, tf.int64)
    world = task.reset(keys)._replace(positions=tf.zeros([1, 3, 2]))
    world, _ = task.step(world, tf.zeros([1, 3], tf.int32), keys)
    assert np.isfinite(world.velocities).all()
