"""`env.start: varied`."""

import numpy as np
import pytest
import tensorflow as tf

import tfcf
from tfcf import ops
from tfcf.config import sources
from tfcf.config.schema import EnvConfig
from tfcf.envs.battle.maps import map_names
from tfcf.envs.tasks import make_task
from tfcf.errors import UsageError


def starts(name, count, start="varied"):
    """The task, each unit's place [B, U, 2], and its shift from the map's."""
    task = make_task(EnvConfig(map=name, start=start))
    world = task.reset(ops.fold(0, tf.range(count)))
    places = np.stack([world["x"], world["y"]], -1)
    return task, places, places - np.float32([(unit.x, unit.y) for unit in task.map.units])


def test_starts_are_fixed_by_default():
    assert tfcf.load_config().env.start == "fixed"
    assert not starts("2s3z", 4, "fixed")[2].any()


def test_each_army_shifts_as_one_and_each_unit_a_little_more():
    _, _, shifts = starts("3m", 8000)
    assert 3.4 < np.abs(shifts).max() <= 3.5
    # Team-mates that make room for each other lean a little outwards.
    assert np.abs(shifts.mean(0)).max() < 0.15
    # A uniform shift of up to w has the variance w²/3. Team-mates share only their army's.
    for axis in (0, 1):
        covariance = np.cov(shifts[..., axis].T)
        np.testing.assert_allclose(np.diag(covariance), (2**2 + 1.5**2) / 3, rtol=0.07)
        assert covariance[0, 1] == pytest.approx(2**2 / 3, rel=0.1)
        assert np.abs(covariance[:3, 3:]).max() < 0.1
    assert abs(np.corrcoef(shifts[:, 0].T)[0, 1]) < 0.05


@pytest.mark.parametrize("name", map_names())
def test_units_start_on_free_ground(name):
    task, places, shifts = starts(name, 64)
    assert np.abs(shifts).max() <= 3.5 + 1e-5
    walks = np.array([not unit.type.flies for unit in task.map.units])
    x, y = places[:, walks].astype(int).T
    assert task.map.walkable[y, x].all()
    radii = np.array([unit.type.radius for unit in task.map.units])[walks]
    apart = np.linalg.norm(places[:, walks, None] - places[:, None, walks], axis=-1)
    shares = (apart / (radii + radii[:, None]))[:, ~np.eye(len(radii), dtype=bool)]
    # Only a crowd leaves no room for some.
    assert (shares < 0.999).mean() < 0.03
    assert len(radii) > 6 or (shares > 0.999).all()


def test_every_shipped_battle_config_varies_its_starts():
    envs = [config.env for config in map(tfcf.load_config, sources.shipped_configs())]
    battles = [env for env in envs if env.backend == "builtin"]
    assert {env.start for env in battles if env.name == "smac"} == {"varied"}


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"env.name": "spread", "env.start": "varied"}, "only for env.name smac"),
        ({"env.map": "zerg_5_vs_5", "env.start": "fixed"}, "draws its starts"),
        ({"env.start": "random"}, "varied"),
    ],
)
def test_a_start_that_cannot_be_had_is_refused(keys, message):
    with pytest.raises(UsageError, match=message):
        tfcf.load_config(None, keys)
