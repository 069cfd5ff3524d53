"""Maps, map files and vector layouts."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

from tfcf.config.schema import EnvConfig
from tfcf.envs.battle.maps import load_map, map_names
from tfcf.envs.tasks import make_task
from tfcf.errors import UsageError

ROOT = Path(__file__).parents[2]

# From SMAC's own size functions: allies, enemies, limit, actions, observation, state.
SIZES = {
    "3m": (3, 3, 60, 9, 30, 48),
    "8m": (8, 8, 120, 14, 80, 168),
    "25m": (25, 25, 150, 31, 250, 950),
    "5m_vs_6m": (5, 6, 70, 12, 55, 98),
    "8m_vs_9m": (8, 9, 120, 15, 85, 179),
    "10m_vs_11m": (10, 11, 150, 17, 105, 243),
    "27m_vs_30m": (27, 30, 180, 36, 285, 1170),
    "2s3z": (5, 5, 120, 11, 80, 120),
    "3s5z": (8, 8, 150, 14, 128, 216),
    "3s5z_vs_3s6z": (8, 9, 170, 15, 136, 230),
    "1c3s5z": (9, 9, 180, 15, 162, 270),
    "3s_vs_3z": (3, 3, 150, 9, 36, 54),
    "3s_vs_4z": (3, 4, 200, 10, 42, 61),
    "3s_vs_5z": (3, 5, 250, 11, 48, 68),
    "2m_vs_1z": (2, 1, 150, 7, 16, 26),
    "2s_vs_1sc": (2, 1, 300, 7, 17, 27),
    "MMM": (10, 10, 150, 16, 160, 290),
    "MMM2": (10, 12, 180, 18, 176, 322),
    "6h_vs_8z": (6, 8, 150, 14, 78, 140),
    "corridor": (6, 24, 400, 30, 156, 282),
    "so_many_baneling": (7, 32, 100, 38, 202, 397),
    "2c_vs_64zg": (2, 64, 400, 70, 332, 342),
    "bane_vs_bane": (24, 24, 200, 30, 336, 984),
}


def test_the_maps_are_smacs():
    assert sorted(map_names()) == sorted(SIZES)


@pytest.mark.parametrize("name", SIZES)
def test_each_map_has_smacs_sizes_and_steps(name):
    n, m, limit, actions, observation, state = SIZES[name]
    task = make_task(EnvConfig(map=name, kwargs={"step_mul": 1}))
    spec, keys = task.spec, tf.zeros(2, tf.int64)
    assert (spec.num_agents, len(task.map.enemies), spec.episode_limit) == (n, m, limit)
    assert (spec.num_actions, spec.observation_size, spec.state_size) == SIZES[name][3:]
    assert "not StarCraft II scores" in spec.note
    world, outcome = task.step(task.reset(keys), tf.ones([2, n], tf.int32), keys)
    view = task.observe(world)
    assert view.observations.shape == (2, n, observation)
    assert view.state.shape == (2, state)
    assert view.legal.shape == (2, n, actions)
    assert np.abs(view.state).max() <= 1
    assert not outcome.terminated.numpy().any()


def test_armies_face_each_other_and_allies_are_sorted_by_type_and_place():
    battle_map = load_map("3M")
    allies = [(unit.x, unit.y) for unit in battle_map.allies]
    enemies = [(unit.x, unit.y) for unit in battle_map.enemies]
    np.testing.assert_allclose(allies, [(8.6, 15.6), (8.6, 16.4), (9.4, 15.6)])
    np.testing.assert_allclose(enemies, [(23.4, 16.4), (22.6, 16.4), (23.4, 15.6)])
    names = [unit.name for unit in load_map("mmm").allies]
    assert names == ["marauder"] * 2 + ["marine"] * 7 + ["medivac"]


def test_the_example_map_has_its_own_unit_and_terrain():
    battle_map = load_map(ROOT / "examples" / "custom_map.yaml")
    assert battle_map.limit == 80
    assert battle_map.ally_type_order == ("marine", "sniper", "zergling")
    assert battle_map.walkable.shape == (10, 24)
    assert battle_map.attack_point == (5, 5)


def group(at=(9, 16), **units):
    return [{"at": at, "units": units}]


BODY = {"health": 10, "radius": 0.5, "speed": 1, "range": 1}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"allies": group(marin=3)}, "Did you mean 'marine'"),
        ({"allies": group(marine=0)}, "at least 1"),
        ({"allies": group(marine=100, zealot=100)}, "at most 128"),
        ({"allies": group(medivac=1)}, "healers alone"),
        ({"allies": group((9, 2), marine=1)}, r"\(9.00, 2.00\), which is not walkable"),
        ({"enemies": group((-4, 16), marine=1)}, "not walkable"),
        ({"terrain": "bands"}, "Did you mean 'band'"),
        ({"terrain": "...\n..\n"}, "terrain line 2"),
        ({"limt": 3}, "Did you mean 'limit'"),
        ({"attack_point": [40, 3]}, "off the map"),
        ({"enemy_type_order": ["zealot"]}, "enemy_type_order"),
        ({"unit_types": {"dud": BODY}}, "either `damage` or `heals`"),
        ({"unit_types": {"a": BODY | {"damage": 1, "bonus": {"armored": 1}}}}, "'armoured'"),
    ],
)
def test_a_bad_map_file_is_refused_with_its_cause(tmp_path, change, message):
    path = tmp_path / "bad.yaml"
    good = {"limit": 5, "allies": group(marine=1), "enemies": group((20, 16), marine=1)}
    path.write_text(json.dumps(good | change))
    with pytest.raises(UsageError, match=message) as error:
        load_map(path)
    assert "bad.yaml" in str(error.value)


def test_maps_and_layouts_load_without_tensorflow():
    code = "import sys, tfcf.envs.battle.layout; tfcf.envs.EnvSpec; print(list(sys.modules))"
    loaded = subprocess.check_output([sys.executable, "-c", code], cwd=ROOT, text=True)
    assert "'tensorflow'" not in loaded
