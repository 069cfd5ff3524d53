"""Returns, masked means, choices and random numbers."""

import numpy as np
import pytest
import tensorflow as tf
from by_hand import forward_return

from tfcf import ops
from tfcf.distribute.sums import lifted_sums

NAN = float("nan")


def floats(values):
    return tf.constant(values, tf.float32)


def random_slices():
    """Rewards, values, true ends and continuations of 9 steps in 5 rows."""
    rng = np.random.default_rng(0)
    terminated, continues = rng.random((9, 5)) < 0.15, rng.random((9, 5)) < 0.85
    continues[-1] = False
    return rng.normal(size=(9, 5)), rng.normal(size=(10, 5)), terminated, continues


def worked_returns(rewards, values, terminated, continues, **kind):
    returns = np.zeros_like(rewards)
    for t, b in np.ndindex(rewards.shape):
        end = next(s for s in range(t, len(rewards)) if terminated[s, b] or not continues[s, b])
        after = values[t + 1 : end + 2, b] * ~terminated[t : end + 1, b]
        returns[t, b] = forward_return(rewards[t : end + 1, b], after, 0.9, **kind)
    return returns


@pytest.mark.parametrize("td_lambda", [0.0, 0.7, 1.0])
def test_lambda_returns_equal_the_forward_view(td_lambda):
    rewards, values, *ends = random_slices()
    found = ops.lambda_returns(floats(rewards), floats(values), *ends, 0.9, td_lambda)
    expected = worked_returns(rewards, values, *ends, td_lambda=td_lambda)
    np.testing.assert_allclose(found, expected, atol=1e-5)


@pytest.mark.parametrize("steps", [1, 2, 4, 100])
def test_n_step_returns_equal_the_forward_view(steps):
    rewards, values, *ends = random_slices()
    found = ops.n_step_returns(floats(rewards), floats(values), *ends, 0.9, steps)
    np.testing.assert_allclose(
        found, worked_returns(rewards, values, *ends, n_step=steps), atol=1e-5
    )


@pytest.mark.parametrize(("returns", "last"), [(ops.lambda_returns, 1.0), (ops.n_step_returns, 3)])
def test_returns_pass_no_gradient_and_no_nan_across_an_end(returns, last):
    rewards, values = floats([1, 2, NAN]), floats([0, 5, NAN, NAN])
    with tf.GradientTape() as tape:
        tape.watch([rewards, values])
        ends = tf.constant([False, True, False]), tf.constant([True, False, False])
        found = returns(rewards, values, *ends, 0.5, last)
    assert found.numpy()[:2].tolist() == [2, 2]
    assert tape.gradient(found, [rewards, values]) == [None, None]


def test_a_masked_mean_weighs_its_elements_and_ignores_masked_nans():
    values = floats([[1, 4], [NAN, 10]])
    with tf.GradientTape() as tape:
        tape.watch(values)
        mean = ops.masked_mean(values, floats([[1, 3], [0, 0]]))
    assert float(mean) == 3.25
    assert tape.gradient(mean, values).numpy().tolist() == [[0.25, 0.75], [0, 0]]
    assert float(ops.masked_mean(values, tf.constant([[True], [False]]))) == 2.5
    assert float(ops.masked_mean(values, tf.zeros([2, 2], tf.bool))) == 0


def test_standardize_uses_only_the_masked_elements():
    values, mask = floats([1, 2, 6, NAN]), tf.constant([True, True, True, False])
    centred = np.array([-2, -1, 3, 0]) / np.sqrt(14 / 3)
    np.testing.assert_allclose(ops.standardize(values, mask), centred, atol=1e-6)
    scaled = np.array([1, 2, 6, 0]) / np.sqrt(41 / 3)
    np.testing.assert_allclose(ops.standardize(values, mask, center=False), scaled, atol=1e-6)


@pytest.mark.parametrize("value", [0.0, 0.1, 1234.567])
def test_standardize_does_not_blow_up_the_rounding_of_equal_values(value):
    assert np.abs(ops.standardize(tf.fill([999], value), tf.ones([999]))).max() < 0.01


def test_shares_see_the_whole_batchs_sums():
    values, mask = floats([3, 1, 4, 1, 5, 9]), floats([1, 0, 0, 1, 1, 1])

    def on_share(rows, totals):
        with lifted_sums(totals) as sums:
            results = [f(values[rows], mask[rows]) for f in (ops.masked_mean, ops.standardize)]
        return sums.local, results

    halves = slice(0, 3), slice(3, 6)
    totals = [a + b for a, b in zip(*(on_share(rows, None)[0] for rows in halves), strict=True)]
    means, standardized = zip(*(on_share(rows, totals)[1] for rows in halves), strict=True)
    assert float(sum(means)) == pytest.approx(4.5)
    np.testing.assert_allclose(np.concatenate(standardized), ops.standardize(values, mask), 1e-6)


def test_choices():
    values, legal = floats([[9, 2, 3], [1, NAN, 0]]), tf.constant([[0, 1, 1], [0, 0, 0]]) > 0
    assert ops.select(values, tf.constant([1, 0])).numpy().tolist() == [2, 1]
    assert ops.legal_argmax(values, legal).numpy().tolist() == [2, 0]


@pytest.mark.parametrize("dtype", [tf.int16, tf.int64, tf.float32])
def test_select_takes_choices_of_any_type_as_hybrid_actions_are_floats(dtype):
    assert ops.select(floats([[9, 2], [1, 0]]), tf.constant([1, 0], dtype)).numpy().tolist() == [
        2,
        1,
    ]


def test_a_counterfactual_advantage_is_q_less_its_mean_and_passes_no_gradient():
    q, probs = floats([1, 2, 6]), floats([0.5, 0.25, 0.25])
    with tf.GradientTape() as tape:
        tape.watch([q, probs])
        advantage = ops.counterfactual_advantage(q, probs, tf.constant(2))
    assert float(advantage) == 3.5
    assert tape.gradient(advantage, [q, probs]) == [None, None]


def test_uniform_is_splitmix64():
    def splitmix(state):
        while True:
            z = state = (state + 0x9E3779B97F4A7C15) % 2**64
            z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9 % 2**64
            z = (z ^ z >> 27) * 0x94D049BB133111EB % 2**64
            yield z ^ z >> 31

    for key in (0, 1234567, -5):
        bits = splitmix(key % 2**64)
        expected = [((next(bits) >> 41) + 0.5) / 2**23 for _ in range(4)]
        assert ops.uniform(tf.constant([key], tf.int64), [4])[0].numpy().tolist() == expected


@pytest.mark.parametrize(
    ("draw", "mean", "spread"),
    [
        (ops.uniform, 0.5, 12**-0.5),
        (ops.normal, 0, 1),
        (ops.gumbel, np.euler_gamma, np.pi / 6**0.5),
    ],
)
def test_draws_have_their_moments_and_neighbouring_keys_are_independent(draw, mean, spread):
    keys = ops.fold(7, tf.range(50_000))
    draws, refolded = draw(keys, [2]).numpy(), draw(ops.fold(keys, 0)).numpy()
    assert (draws.mean(), draws.std()) == pytest.approx((mean, spread), abs=0.015)
    streams = [draws[:, 0], draws[:, 1], np.roll(draws[:, 0], 1), refolded]
    np.testing.assert_allclose(np.corrcoef(streams), np.eye(4), atol=0.02)


def test_a_rows_numbers_depend_neither_on_other_rows_nor_on_the_compiler():
    def draw(keys):
        return ops.uniform(ops.fold(keys, 3), [2, 3])

    keys = tf.constant([5, -1, 2**62], tf.int64)
    np.testing.assert_array_equal(draw(keys[1:]), draw(keys)[1:])
    np.testing.assert_array_equal(tf.function(draw, jit_compile=True)(keys), draw(keys))
