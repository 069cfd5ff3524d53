"""Cores, normalisers, the mixer, sharing, and every kind of action distribution."""

import itertools

import by_hand
import keras
import numpy as np
import pytest
import tensorflow as tf

from tfcf import ops
from tfcf.distribute.sums import lifted_sums
from tfcf.errors import UsageError
from tfcf.networks.actions import ActionDistribution, EpsilonGreedy, policy_outputs
from tfcf.networks.cores import Gru, Lstm
from tfcf.networks.mixers import MonotonicMixer
from tfcf.networks.normalizer import Normalizer
from tfcf.networks.sharing import agent_groups, members, reunite
from tfcf.spec import AgentSpec, EnvSpec

UNITS = 3


def normal(*shape, seed=0):
    return tf.constant(np.random.default_rng(seed).normal(size=shape), tf.float32)


@pytest.mark.parametrize("kind", [Gru, Lstm])
@pytest.mark.parametrize("keep_bias", [None, [8.0, 16.0, 40.0]], ids=["ajar", "saturated"])
def test_a_core_and_its_gradients_equal_keras_own_cell_and_it_forgets_at_first(kind, keep_bias):
    core = kind(UNITS)
    bias = normal(core.gates * UNITS).numpy()
    bias[UNITS : 2 * UNITS] += keep_bias or 0
    core.bias.assign(bias)
    weights = [weight.numpy() for weight in (core.kernel, core.recurrent_kernel, core.bias)]
    if kind is Gru:
        # Keras puts the update gate before the reset gate, and has a second bias.
        order = np.arange(3 * UNITS).reshape(3, UNITS)[[1, 0, 2]].ravel()
        weights = [weight[..., order] for weight in weights]
        weights[2] = np.stack([weights[2], 0 * weights[2]])
    cell = (keras.layers.GRUCell if kind is Gru else keras.layers.LSTMCell)(UNITS)
    cell.build((2, UNITS))
    cell.set_weights(weights)
    inputs, memory = normal(5, 2, UNITS, seed=1), normal(2, core.states * UNITS, seed=2)
    first = np.zeros((5, 2, 1), bool)
    first[3, 1] = True
    with tf.GradientTape(persistent=True) as tape:
        tape.watch([inputs, memory])
        found, steps = core.unroll(inputs, tf.constant(first), memory), [memory]
        for t in range(5):
            states = tf.split(tf.where(first[t], 0.0, steps[-1]), core.states, -1)
            steps.append(tf.concat(cell(inputs[t], states)[1], -1))
        expected = tf.stack(steps[1:])
    np.testing.assert_allclose(found, expected, atol=1e-6)
    slopes = normal(*found.shape, seed=3)
    ours = tape.gradient(found, [inputs, memory, *core.weights], slopes)
    theirs = tape.gradient(expected, [inputs, memory, *cell.weights], slopes)
    if kind is Gru:
        ours[2:], theirs[4] = [slope.numpy()[..., order] for slope in ours[2:]], theirs[4][0]
    for own, other in zip(ours, theirs, strict=True):
        np.testing.assert_allclose(own, other, atol=1e-5)


def show(normalizer, values, mask):
    with lifted_sums() as lifted:
        normalizer.observe(tf.constant(values, tf.float32), tf.constant(mask))
    for receiver, sums in lifted.deferred:
        receiver(sums)


def test_a_normalizer_holds_the_moments_of_all_that_it_was_shown():
    rng, normalizer = np.random.default_rng(0), Normalizer((2,))
    values, mask = rng.normal([50, -1], [3, 0.01], (3, 20, 2)), rng.random((3, 20, 1)) < 0.7
    for part, kept in zip(np.where(mask, values, np.nan), mask, strict=True):
        show(normalizer, part, kept)
    show(normalizer, values[0], np.zeros((20, 1), bool))
    show(normalizer, np.full((1, 2), np.nan), [[True]])
    seen = values[mask[..., 0]]
    scaled = normalizer.normalize(tf.constant(seen, tf.float32))
    # The second feature's spread is under the floor of 0.1.
    np.testing.assert_allclose(scaled, (seen - seen.mean(0)) / [seen[:, 0].std(), 0.1], atol=1e-3)
    np.testing.assert_allclose(normalizer.denormalize(scaled), seen, rtol=1e-5)


def test_agents_pool_their_moments_without_a_product_that_a_gpu_would_round():
    normalizer = Normalizer((3, 2), pool=np.float32([[1, 0, 1], [0, 1, 0], [1, 0, 1]]))
    values, mask = np.random.default_rng(0).normal(50, 1, (40, 3, 2)), np.ones((40, 3, 1), bool)
    observe = tf.function(lambda: show(normalizer, values, mask), autograph=False)
    observe()
    groups = [values[:, agents].reshape(-1, 2) for agents in ([0, 2], [1], [0, 2])]
    np.testing.assert_allclose(normalizer.mean, [x.mean(0) for x in groups], rtol=1e-5)
    np.testing.assert_allclose(normalizer.variance, [x.var(0) for x in groups], rtol=5e-3)
    kinds = [op.type for op in observe.get_concrete_function().graph.get_operations()]
    assert not [kind for kind in kinds if "MatMul" in kind or kind == "Einsum"]


def test_old_statistics_fade_at_the_least_rate():
    normalizer = Normalizer(min_rate=0.25)
    show(normalizer, np.zeros(1000), np.ones(1000, bool))
    show(normalizer, [8.0], [True])
    assert (normalizer.mean.numpy(), normalizer.variance.numpy()) == (2, 0.75 * 4 + 0.25 * 36)


def test_agents_in_a_pool_share_their_statistics():
    normalizer = Normalizer((3, 1), pool=np.float32([[1, 0, 1], [0, 1, 0], [1, 0, 1]]))
    show(normalizer, [[[1.0], [10.0], [3.0]]], np.ones((1, 3, 1), bool))
    assert normalizer.mean.numpy().ravel().tolist() == [2, 10, 2]


def test_the_teams_q_never_falls_when_an_agents_rises():
    q = normal(200, 3)
    with tf.GradientTape() as tape:
        tape.watch(q)
        team = MonotonicMixer(3, 4)(q, 3 * normal(200, 5, seed=1))
    slopes = tape.gradient(team, q).numpy()
    assert slopes.min() >= 0
    assert slopes.std(0).min() > 0


def test_groups_follow_the_spaces_and_come_back_in_order():
    sizes = (2, 3, 2, 3, 4)
    spec = EnvSpec(tuple(AgentSpec(str(i), 1, (size,)) for i, size in enumerate(sizes)), 1)
    expected = {
        "all": [(0, 1, 2, 3, 4)],
        "group": [(0, 2), (1, 3), (4,)],
        "none": [(0,), (1,), (2,), (3,), (4,)],
    }
    values = normal(2, 5, 3)
    for sharing, groups in expected.items():
        assert agent_groups(spec, sharing) == groups
        np.testing.assert_array_equal(reunite([members(values, g) for g in groups], groups), values)


def test_agents_with_other_images_cannot_all_share():
    spec = EnvSpec((AgentSpec("a", 4, (2,), images=((2, 2, 1),)), AgentSpec("b", 4, (2,))), 1)
    with pytest.raises(UsageError, match="Use 'group' or 'none'"):
        agent_groups(spec, "all")


def team_of_one(choices=(), values=0, two_level=False):
    agent = AgentSpec("a", 1, choices, (-1.0,) * values, (1.0,) * values)
    return EnvSpec((agent,), 1, two_level=two_level)


def policy_of(spec, outputs, legal, rows, epsilon=None):
    outputs = tf.tile(tf.constant(outputs, tf.float32)[None, None], [rows, 1, 1])
    legal = tf.tile(tf.constant(np.array(legal, bool))[None, None], [rows, 1, 1])
    return ActionDistribution(spec, outputs, legal, epsilon and tf.constant(epsilon))


def worked_probs(spec, outputs, legal, epsilon):
    """Each joint choice's probability."""
    if not spec.two_level:
        blocks = (np.split(x, np.cumsum(spec.choices))[:-1] for x in (outputs, legal))
        parts = [by_hand.softmax(*block, epsilon) for block in zip(*blocks, strict=True)]
        return np.array([np.prod(picks) for picks in itertools.product(*parts)])
    logits, legal = outputs[: legal.size].reshape(spec.choices), legal.reshape(spec.choices)
    first = by_hand.softmax(outputs[legal.size :], legal.any(1), epsilon)
    rows = zip(first, logits, legal, strict=True)
    return np.ravel([p * by_hand.softmax(x, ok, epsilon) if p else 0 * x for p, x, ok in rows])


@pytest.mark.parametrize("epsilon", [None, 0.3])
@pytest.mark.parametrize(
    ("spec", "legal"),
    [
        (team_of_one((4,)), [1, 0, 1, 1]),
        (team_of_one((3, 3)), [1, 1, 0, 1, 1, 1]),
        (team_of_one((3, 3), two_level=True), [1, 1, 0, 0, 0, 0, 1, 1, 1]),
    ],
    ids=["discrete", "multi_discrete", "two_level"],
)
def test_choices_have_the_worked_probabilities_entropy_and_frequencies(spec, legal, epsilon):
    outputs = np.float64(normal(policy_outputs(spec)))
    expected = worked_probs(spec, outputs, np.array(legal, bool), epsilon or 0.0)
    every = np.reshape(list(np.ndindex(spec.choices)), (-1, 1, *spec.action_shape))
    policy = policy_of(spec, outputs, legal, len(every), epsilon)
    probs = np.exp(policy.log_prob(tf.constant(every, spec.action_dtype)))[:, 0]
    np.testing.assert_allclose(probs, expected, atol=1e-6)
    assert probs.sum() == pytest.approx(1)
    np.testing.assert_allclose(policy.entropy(), by_hand.entropy(expected), rtol=1e-5)

    def counts(actions):
        picks = np.reshape(actions, (len(actions), -1)).astype(int).T
        return np.bincount(np.ravel_multi_index(picks, spec.choices), minlength=len(every))

    drawn = policy_of(spec, outputs, legal, 40_000, epsilon).sample(ops.fold(0, tf.range(40_000)))
    np.testing.assert_allclose(counts(drawn) / 40_000, expected, atol=0.008)
    assert not counts(drawn)[expected == 0].any()
    greedy = expected[counts(policy.mode()).argmax()]
    assert greedy > 0 if spec.two_level else greedy == expected.max()


@pytest.mark.parametrize("choices", [(), (2,)], ids=["continuous", "hybrid"])
def test_continuous_values_are_normal_and_independent_of_the_choice(choices):
    spec, logits, means = team_of_one(choices, 2), [0.0, 1.0][: sum(choices)], [0.3, -0.5]
    policy = policy_of(spec, [*logits, *means, 0.0, -1.0], [1] * len(logits), 40_000)
    actions = policy.sample(ops.fold(0, tf.range(40_000)))
    drawn = np.float64(actions[:, 0])
    values, spreads = drawn[:, -2:], np.exp(6 * by_hand.sigmoid(np.array([1.1, 0.1])) - 5)
    np.testing.assert_allclose([values.mean(0), values.std(0)], [means, spreads], atol=0.01)
    np.testing.assert_allclose(np.corrcoef(drawn.T), np.eye(drawn.shape[1]), atol=0.02)
    density = np.exp(-0.5 * ((values - means) / spreads) ** 2) / (spreads * np.sqrt(2 * np.pi))
    expected = np.log(density).sum(1)
    if choices:
        expected += np.log(by_hand.softmax(np.array(logits), np.ones(2)))[drawn[:, 0].astype(int)]
    np.testing.assert_allclose(policy.log_prob(actions)[:, 0], expected, atol=1e-4)
    assert float(policy.entropy()[0, 0]) == pytest.approx(-expected.mean(), abs=0.02)
    np.testing.assert_allclose(policy.mode()[0, 0], [1] * len(choices) + means)


def test_padding_is_never_drawn_and_adds_nothing_to_a_log_probability():
    small, large = AgentSpec("a", 1, (2,), (0.0,), (1.0,)), team_of_one((3, 2), 2).agents[0]
    spec, outputs = EnvSpec((small, large), 1), normal(500, 2, 9)
    padded = ActionDistribution(spec, outputs, tf.constant([spec.possible_actions()] * 500))
    actions = padded.sample(ops.fold(0, tf.range(500)))
    assert actions.numpy()[:, 0, [0, 1, 3]].max(0).tolist() == [1, 0, 0]
    own_outputs = tf.gather(outputs[:, :1], [0, 1, 5, 7], axis=-1)
    alone = ActionDistribution(EnvSpec((small,), 1), own_outputs, tf.ones([500, 1, 2], tf.bool))
    expected = alone.log_prob(tf.gather(actions[:, :1], [0, 2], axis=-1))
    np.testing.assert_allclose(padded.log_prob(actions)[:, :1], expected, atol=1e-5)
    np.testing.assert_allclose(padded.entropy()[:, :1], alone.entropy(), atol=1e-5)


@pytest.mark.parametrize("epsilon", [0.0, 0.3, 1.0])
def test_epsilon_greedy_draws_and_scores_by_the_worked_chances(epsilon):
    spec = EnvSpec(tuple(AgentSpec(name, 1, (4,)) for name in "abc"), state_size=1)
    rows = 20_000
    q = tf.broadcast_to([[1.0, np.nan, 3.0, 2.0]], [rows, 3, 4])
    legal = tf.broadcast_to(np.array([[1, 0, 1, 1], [1, 0, 0, 1], [0] * 4], bool), q.shape)
    third, half = epsilon / 3, epsilon / 2
    chances = np.array([[third, 0, 1 - 2 * third, third], [half, 0, 0, 1 - half], [1, 0, 0, 0]])
    policy = EpsilonGreedy(spec, q, legal, tf.constant(epsilon))
    drawn = np.eye(4)[policy.sample(ops.fold(0, tf.range(rows)))].mean(0)
    np.testing.assert_allclose(drawn, chances, atol=0.015)
    assert not drawn[chances == 0].any()
    scored = [np.exp(policy.log_prob(tf.fill([rows, 3], action))[0]) for action in range(4)]
    np.testing.assert_allclose(np.transpose(scored), chances, atol=1e-6)
    np.testing.assert_allclose(policy.probs[0], chances, atol=1e-6)
    assert policy.mode()[0].numpy().tolist() == [2, 3, 0]
    faulty = EpsilonGreedy(spec, q, tf.ones_like(legal), tf.constant(epsilon))
    assert np.isnan(faulty.log_prob(faulty.mode())).all()


def test_a_sequence_is_sampled_anew_at_each_step():
    spec = EnvSpec((AgentSpec("a", 1, (5,), (-1.0,), (1.0,)),), state_size=1)
    outputs, legal = tf.zeros([4, 3, 1, policy_outputs(spec)]), tf.ones([4, 3, 1, 5], tf.bool)
    keys = ops.fold(0, tf.range(3))
    actions = ActionDistribution(spec, outputs, legal).sample(keys)
    for t in range(4):
        one_step = ActionDistribution(spec, outputs[t], legal[t]).sample(ops.fold(keys, t))
        np.testing.assert_allclose(actions[t], one_step, atol=1e-4)
    with pytest.raises(UsageError, match="sample takes a key for each row"):
        ActionDistribution(spec, outputs, legal).sample(keys[:2])
