"""Finds out whether two instances of an environment move one and the same world.

Many simulators keep their state in a C library or a module, which a process has only once.
"""

import itertools
from collections.abc import Callable, Iterator

import numpy as np

from tfcf.envs.host import HostEnvs
from tfcf.envs.random_play import random_actions
from tfcf.envs.watchdog import HangError
from tfcf.errors import RunError

# Resets with a seed and plays at random, yielding what is seen at each step.
Play = Callable[[int], Iterator[bytes]]

SHARED_WORLD = (
    "Instances of the environment share one world, or one random generator, in their process: "
    "stepping one changes another's episode, and a team can learn nonsense from that. Give each "
    "its own process by setting env.workers to env.num_envs."
)
_STEPS = 8
# An environment that ignores its seed passes for a shared one in under 4 ** -_ROUNDS of trials.
_ROUNDS = 12


def share_a_world(one: Play, other: Play) -> bool:
    """True if `one` always repeats itself alone, and never while `other` is played in between."""

    def alone() -> list[bytes]:
        return list(itertools.islice(one(2), _STEPS))

    def disturbed() -> list[bytes]:
        in_turns = zip(one(2), itertools.chain(other(3), itertools.repeat(b"")), strict=False)
        return [seen for seen, _ in itertools.islice(in_turns, _STEPS)]

    usual = alone()
    return all(disturbed() != usual and alone() == usual for _ in range(_ROUNDS))


def play_of(envs: HostEnvs, outlives_errors: bool) -> Play:
    def play(seed: int) -> Iterator[bytes]:
        rng = np.random.default_rng(seed)
        try:
            step = envs.reset([seed] * envs.num_envs)
            while True:
                yield b"".join(array.tobytes() for array in step)
                step = envs.step(random_actions(envs.spec, step.legal, rng))
        except RunError as error:
            # Otherwise the play just ends, which is a difference like any other.
            if isinstance(error, HangError) or not outlives_errors:
                raise

    return play
