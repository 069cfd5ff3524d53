"""Adding up episodes across rollouts, against a loop over the steps."""

import numpy as np
import pytest

from tfcf.bookkeeping.episodes import Episode, EpisodeCounter, Report


@pytest.mark.parametrize("seed", range(20))
def test_the_tally_equals_a_count_step_by_step(seed):
    rng = np.random.default_rng(seed)
    steps, envs = rng.integers(1, 7, 2)
    counter, running = EpisodeCounter(envs), np.zeros((envs, 2), int)
    for _ in range(5):
        valid, ended, won = (rng.random((3, steps, envs)) < [[[0.8]], [[0.3]], [[0.5]]]) * 1.0
        dropped = (rng.random((steps, envs)) < 0.1) * (1 - ended)
        rewards = rng.integers(-9, 9, (steps, envs))
        expected = []
        for t, env in np.ndindex(steps, envs):
            running[env] += rewards[t, env], int(valid[t, env])
            if ended[t, env]:
                expected.append(Episode(env, *running[env], won[t, env] > 0))
            if ended[t, env] or dropped[t, env]:
                running[env] = 0
        assert (
            counter.add(Report(rewards.astype(np.float32), valid, ended, won, dropped)) == expected
        )
        assert counter.returns.tolist() == running[:, 0].tolist()
        assert counter.lengths.dtype == np.int64
