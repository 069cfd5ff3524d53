"""The encoding of spaces, with no environment."""

import json

import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Tuple

from tfcf.envs.python.codec import TeamCodec, agent_layout
from tfcf.errors import UsageError
from tfcf.spec import AgentSpec, EnvSpec

FLAT, TWO = Box(-1, 1, (1,)), Discrete(2)


def codec_of(seen=FLAT, does=TWO, two_level=False):
    """Always through JSON, as a saved policy gets it."""
    saved = json.dumps(TeamCodec([agent_layout("a", seen, does)], two_level).to_json())
    return TeamCodec.from_json(json.loads(saved))


def features(space, value):
    return codec_of(space).encode({"a": value})[0][0].tolist()


def legal(space, mask, two_level=False):
    codec = codec_of(does=space, two_level=two_level)
    return codec.encode({"a": [0.0]}, {"a": {"action_mask": mask}})[1][0].astype(int).tolist()


@pytest.mark.parametrize(
    ("space", "value", "expected"),
    [
        (Box(-np.inf, np.inf, (2, 2), np.float64), np.array([[1, 2], [3, 4.5]]), [1, 2, 3, 4.5]),
        (Box(-5, 5, (), np.int64), -3, [-3]),
        (Box(0, 1, (2,), bool), [True, False], [1, 0]),
        (Box(0, 255, (2,), np.uint8), np.uint8([3, 255]), [3, 255]),
        (Box(0, 9, (1, 1, 2)), np.float32([[[4, 9]]]), [4, 9]),
        (Box(0, 255, (1, 2, 1), np.uint8), np.uint8([[[0], [255]]]), [0, 1]),
        (Discrete(3, start=-1), np.int64(-1), [1, 0, 0]),
        (MultiDiscrete([[2], [3]], start=[[5], [-1]]), [[6], [0]], [0, 1, 0, 1, 0]),
        (MultiBinary([2, 2]), np.int8([[1, 0], [0, 1]]), [1, 0, 0, 1]),
        (spaces.Text(3, charset="ba"), "ba", [0, 1, 1, 0, 0, 0]),
        (spaces.OneOf([TWO, FLAT]), (1, [0.5]), [0, 0, 0.5, 0, 1]),
        (Dict({2: FLAT, 1: TWO}), {2: [0.5], 1: 0}, [1, 0, 0.5]),
        (
            Dict([("z", Tuple([TWO, FLAT])), ("b", Dict(c=FLAT))]),
            {"z": (1, [0.25]), "b": {"c": [0.5]}},
            [0.5, 0, 1, 0.25],
        ),
        (Dict(observation=FLAT, action_mask=MultiBinary(2)), {"observation": [1]}, [1]),
    ],
)
def test_observation_spaces(space, value, expected):
    assert features(space, value) == expected


@pytest.mark.parametrize(
    ("shape", "axes", "image"),
    [
        ((8, 10, 3), (0, 1, 2), (8, 10, 3)),
        ((3, 8, 10), (1, 2, 0), (8, 10, 3)),
        ((8, 10), (0, 1), (8, 10, 1)),
        ((8, 8, 16), (0, 1, 2), (8, 8, 16)),
        ((2, 8, 10, 3), (1, 2, 0, 3), (8, 10, 6)),
    ],
)
def test_images_lead_with_channels_last_in_0_to_1(shape, axes, image):
    space = Dict(a=FLAT, picture=Box(0, 255, shape, np.uint8, seed=0))
    pixels = space["picture"].sample()
    assert codec_of(space).spec.agents[0].images == (image,)
    expected = [*pixels.transpose(axes).ravel() / 255, 0.5]
    np.testing.assert_allclose(features(space, {"a": [0.5], "picture": pixels}), expected, 1e-6)


@pytest.mark.parametrize("space", [Box(0, 1, (7, 7, 3)), Box(-np.inf, np.inf, (8, 8, 3))])
def test_small_or_unbounded_boxes_are_no_images(space):
    assert codec_of(space).spec.agents[0].images == ()


@pytest.mark.parametrize(
    ("space", "value", "message"),
    [
        (Box(0, 1, (3,)), 0.5, r"shape \(\), but should have shape \(3,\)"),
        (Box(0, 1, (2, 3)), np.zeros((3, 2)), r"shape \(3, 2\)"),
        (FLAT, None, "not numbers"),
        (Discrete(3, start=1), 0, "not an integer from 1 to 3"),
        (Discrete(3), 1.5, "not an integer"),
        (Dict(x=FLAT), {"y": [0]}, "no entry 'x'"),
        (Dict(x=FLAT, y=FLAT), {"x": [0], "y": [np.nan]}, r"observation\['y'\] holds nan"),
        (spaces.Text(2, charset="a"), "b", "Text"),
    ],
)
def test_a_value_outside_its_space_is_named(space, value, message):
    with pytest.raises(UsageError, match=f"Agent 'a'.*{message}"):
        features(space, value)


@pytest.mark.parametrize(
    ("seen", "does", "message"),
    [
        (Dict(x=spaces.Sequence(TWO)), TWO, r"observation\['x'\] is a Sequence.*Pad"),
        (spaces.Graph(FLAT, None), TWO, "Graph"),
        (FLAT, Box(0, np.inf, (1,)), "unbounded"),
        (FLAT, Box(0, np.finfo(np.float32).max, (1,)), "unbounded"),
        (FLAT, spaces.Text(2), "Actions can be"),
    ],
)
def test_refused_spaces(seen, does, message):
    with pytest.raises(UsageError, match=message):
        codec_of(seen, does)


@pytest.mark.parametrize(
    ("space", "row", "expected"),
    [
        (Discrete(3, start=-1), 0, -1),
        (MultiDiscrete([[2, 3]], start=[[1, -1]]), [1, 0], [[2, -1]]),
        (MultiBinary(2), [1, 0], [1, 0]),
        (Box(-2, 2, (2,), np.int32), [0, 4], [-2, 2]),
        (Box(np.float32([1, -6, 0.1]), np.float32([5, 2, 0.3])), [0, -9, 9], [3, -6, 0.3]),
    ],
)
def test_actions_are_members_of_their_space(space, row, expected):
    action = codec_of(does=space).decode(np.array([row]), ["a"])["a"]
    assert space.contains(action)
    np.testing.assert_allclose(action, expected, rtol=1e-6)


def test_hybrid_actions_put_choices_before_values():
    space = Dict(aim=Box(0, 4, (1,)), rest=Tuple([Discrete(3), Box(0, 2, ()), MultiBinary(1)]))
    codec = codec_of(does=space)
    assert (codec.spec.choices, codec.spec.agents[0].high) == ((3, 2), (4, 2))
    action = codec.decode(np.float32([[2, 1, 0.5, -1]]), ["a"])["a"]
    assert space.contains(action)
    assert action == {"aim": 3, "rest": (2, 0, 1)}


@pytest.mark.parametrize(
    ("space", "mask", "expected"),
    [
        (Discrete(3), [False, True, True], [0, 1, 1]),
        (Discrete(3), np.zeros(3), [1, 0, 0]),
        (MultiDiscrete([2, 3]), (np.int8([0, 1]), np.int8([0, 0, 0])), [0, 1, 1, 0, 0]),
        (MultiDiscrete([2, 3]), np.int8([0, 1, 1, 0, 1]), [0, 1, 1, 0, 1]),
        (MultiBinary(3), np.int8([0, 1, 2]), [1, 0, 0, 1, 1, 1]),
        (Dict(a=FLAT, b=TWO), {"a": None, "b": [0, 1]}, [0, 1]),
        (Dict(a=FLAT, b=TWO), [0, 1], [0, 1]),
        (Tuple([TWO, FLAT, TWO]), (None, None, [0, 1]), [1, 1, 0, 1]),
    ],
)
def test_masks(space, mask, expected):
    assert legal(space, mask) == expected


@pytest.mark.parametrize("mask", [[1, 1, 1], [0, -np.inf], [np.nan, 1]])
def test_bad_masks(mask):
    with pytest.raises(UsageError, match="action_mask"):
        legal(TWO, mask)


def test_two_level_masks():
    space = MultiDiscrete([2, 3])
    assert legal(space, np.int8([[0, 1, 0], [1, 0, 0]]), True) == [0, 1, 0, 1, 0, 0]
    assert legal(space, np.zeros((2, 3)), True) == [1, 0, 0, 0, 0, 0]
    assert legal(space, ([0, 1], [1, 0, 1]), True) == [0, 0, 0, 1, 0, 1]
    square = codec_of(does=MultiDiscrete([2, 2])).actions[0]
    assert square.is_table(np.eye(2)) and not square.is_table(tuple(np.eye(2)))


def test_unequal_agents_are_padded_and_padding_is_never_sent():
    codec = TeamCodec(
        [agent_layout("a", FLAT, TWO), agent_layout("b", Discrete(3), MultiDiscrete([3, 2]))]
    )
    observations, mask, present = codec.encode({"a": [0.5]})
    assert observations.tolist() == [[0.5, 0, 0], [0, 0, 0]]
    assert mask.tolist() == [[1, 1, 0, 1, 0], [1, 0, 0, 1, 0]]
    assert present.tolist() == [True, False]
    with pytest.raises(UsageError, match="not one of its 2 options"):
        codec.decode(np.array([[2, 0], [0, 0]]), ["a"])
    with pytest.raises(UsageError, match="Unknown agent 'c'"):
        codec.encode({"c": [0]})


def test_for_spec():
    spec = EnvSpec((AgentSpec("a", 2, (3,)), AgentSpec("b", 1, (2,), (0.0,), (4.0,))), 1)
    codec = TeamCodec.from_json(TeamCodec.for_spec(spec).to_json())
    observations, mask, _ = codec.encode(
        {"b": np.ones(1), "a": {"observation": [1, 2], "action_mask": [0, 1, 1]}}
    )
    assert observations.tolist() == [[1, 2], [1, 0]]
    assert mask.tolist() == [[0, 1, 1], [1, 1, 0]]
    assert codec.decode(np.float32([[2, 0], [1, 0.5]]), "ab") == {"a": 2, "b": (1, 3)}
