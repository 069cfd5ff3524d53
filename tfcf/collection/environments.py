"""A run's Python environments: one set for training, and another for evaluation if there can be."""

import dataclasses
import functools
import time
from collections.abc import Callable, Mapping
from typing import Any

from absl import logging

from tfcf.config import Config
from tfcf.envs.host import CheckableEnvs, HostEnvs
from tfcf.envs.make_host import make_host_envs
from tfcf.envs.python.recipe import Reading
from tfcf.envs.shared_world import SHARED_WORLD, play_of, share_a_world
from tfcf.errors import RunError, UsageError
from tfcf.learners.base import Learner
from tfcf.learners.factory import BUILT_IN
from tfcf.ops.random import TRAINING
from tfcf.saved.opponent import saved_opponent

_WITHOUT_STATE = ("iac", "ippo", "iql", "vdn", "iddpg", "mat", "isac", "impala", "a3c", "apex")
_WITH_CRITIC_INPUT = ("coma", "central_v", "mappo", "maddpg", "happo", "masac")


class Environments:
    """Call it with a random stream to get that stream's set.

    Args:
        count: This machine's share of `env.num_envs`.
        only_evaluates: There is no training to keep apart, so one set will do.
    """

    def __init__(
        self,
        config: Config,
        count: int,
        factory: Callable[..., Any] | None,
        reading: Reading,
        only_evaluates: bool,
    ) -> None:
        self._config, self._reading = config, reading
        self._make = functools.partial(
            make_host_envs, config.env, count, factory, opponent=saved_opponent(config.env)
        )
        started = time.monotonic()
        self.training = self._make(reading=reading)
        self._start_seconds, self._opened = time.monotonic() - started, [self.training]
        self._evaluation = self.training if only_evaluates or config.eval.reuse_envs else None

    def __call__(self, stream: int) -> HostEnvs:
        if stream == TRAINING:
            return self.training
        self._evaluation = self._evaluation or self._second_set()
        return self._evaluation

    def check(self) -> None:
        """Looks for instances that share a world, while playing them still disturbs nothing."""
        if not isinstance(self.training, CheckableEnvs):
            return
        if self.training.share_a_world():
            logging.warning(SHARED_WORLD)
        # One environment is what the user of a one-world simulator asks for.
        if self.training.num_envs == 1 and self._evaluation is None:
            self._evaluation = self._second_set()
            pair = (self.training, self._evaluation)
            plays = (play_of(envs, outlives_errors=not self._config.env.workers) for envs in pair)
            if self._evaluation is not self.training and share_a_world(*plays):
                self._evaluation = self._reuse("Instances of the environment share one world")

    def close(self) -> None:
        for envs in self._opened:
            envs.close()

    def _second_set(self) -> HostEnvs:
        order = tuple(agent.name for agent in self.training.spec.agents)
        try:
            envs = self._make(
                reading=dataclasses.replace(self._reading, order=order),
                start_seconds=3 * self._start_seconds,
            )
        except (UsageError, RunError) as error:
            cause = str(error).splitlines()[0].rstrip(":.")
            return self._reuse(f"No second instance of the environment could be made ({cause})")
        self._opened.append(envs)
        first = self.training.spec
        if (envs.spec.agents, envs.spec.state_size) != (first.agents, first.state_size):
            raise RunError("The environments made for evaluation have other agents or spaces.")
        return envs

    def _reuse(self, reason: str) -> HostEnvs:
        logging.warning(
            "%s. So evaluation plays training's own, which then start new episodes. Set "
            "eval.reuse_envs to true to ask for that.",
            reason,
        )
        return self.training


def choose_reading(
    config: Config, kind: type[Learner], others_read_state: bool, saved: Mapping[str, Any]
) -> Reading:
    """`saved` holds the `codec` of any weights to be loaded, and the `spec` if all of them are."""
    reading = Reading((), config.env.channels, _wants_state(config, kind, others_read_state))
    if codec := saved.get("codec"):
        reading = dataclasses.replace(reading, order=tuple(a["name"] for a in codec["agents"]))
        if config.env.channels == "auto" and not codec["agents"][0].get("unwrap"):
            reading = dataclasses.replace(reading, channels=codec.get("channels", "earlier"))
    if spec := saved.get("spec"):
        reading = dataclasses.replace(reading, state=spec["state_size"] > 0)
    return reading


def _wants_state(config: Config, kind: type[Learner], others_read_state: bool) -> bool:
    """A user's learner or transform may read anything, a subclass of one of ours included."""
    reads_it = kind not in [BUILT_IN[name] for name in _WITHOUT_STATE]
    if kind in [BUILT_IN[name] for name in _WITH_CRITIC_INPUT]:
        reads_it = getattr(config.learner, "critic_input", "state") == "state"
    if config.env.state == "auto":
        replay = config.replay
        others_read_state |= replay.has_users_transforms or replay.has_learned_simulator
        return reads_it or others_read_state
    if not config.env.state and reads_it and kind.__module__.startswith("tfcf."):
        raise UsageError(f"env.state is false, but {config.learner.name} reads the state.")
    return bool(config.env.state)
