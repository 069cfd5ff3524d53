"""The environments that one process steps."""

import contextlib
import math
import random
import traceback
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.random import mtrand

from tfcf.envs.host import HostStep
from tfcf.envs.python.arrays import clear_outcome
from tfcf.envs.python.codec import TeamCodec
from tfcf.envs.python.describe import Description, describe
from tfcf.envs.python.features import Features, FormatError
from tfcf.envs.python.player import Player
from tfcf.envs.python.recipe import Recipe
from tfcf.envs.python.snapshots import can_snapshot
from tfcf.errors import RunError, UsageError
from tfcf.spec import EnvSpec


class _GlobalGenerators:
    """One environment's own copy of `np.random` and `random`.

    Environments that use these would otherwise depend on which others share their process.
    """

    def __init__(self, seed: int) -> None:
        self._numpy = np.random.MT19937(seed)
        self._python = random.Random(seed).getstate()

    def __enter__(self) -> None:
        mtrand.set_bit_generator(self._numpy)
        random.setstate(self._python)

    def __exit__(self, *_: object) -> None:
        self._python = random.getstate()


@contextlib.contextmanager
def _keeping_global_generators() -> Iterator[None]:
    numpy, python = mtrand.get_bit_generator(), random.getstate()
    try:
        yield
    finally:
        mtrand.set_bit_generator(numpy)
        random.setstate(python)


class EnvGroup:
    """The environments numbered `indices`. Call `attach` and `reset` before `step`."""

    def __init__(self, recipe: Recipe, indices: range) -> None:
        self._recipe, self._indices = recipe, indices
        self._generators = [_GlobalGenerators(index) for index in indices]
        self._envs: list[Any] = []
        try:
            self._each(self._make)
        except BaseException:
            self.close()
            raise

    def describe(self) -> Description:
        with _keeping_global_generators(), self._generators[0]:
            try:
                return describe(self._envs[0], self._note)
            except UsageError:
                raise
            except FormatError as error:
                raise UsageError(f"The environment cannot be used: {error}.") from None
            except Exception as error:
                raise self._failure(0, error) from error

    def attach(self, description: Description, out: HostStep, actions: np.ndarray) -> None:
        """Takes the arrays of all environments, and keeps its own rows."""
        rows = slice(self._indices.start, self._indices.stop)
        self._out, self._actions = HostStep(*(array[rows] for array in out)), actions[rows]
        self._spec, self._codec = description.spec, TeamCodec.from_json(description.codec)
        self._state = Features(description.state, "state") if description.state else None
        self._joined = _joined_order(self._spec)
        team_reward = self._recipe.team_reward
        self._players = [
            Player(env, description, self._codec, self._state, team_reward, self._out, row)
            for row, env in enumerate(self._envs)
        ]

    def reset(self, seeds: list[int]) -> None:
        """Takes the seeds of all environments."""
        own = [seeds[index] for index in self._indices]
        # Another stream than the one that an environment makes from the same seed.
        self._generators = [_GlobalGenerators(seed + 2**32) for seed in own]
        self._advance(lambda row: self._players[row].reset(own[row]))

    def step(self) -> None:
        rows = self._actions.reshape(*self._actions.shape[:2], -1).tolist()
        self._advance(lambda row: self._players[row].step(rows[row]))

    def can_branch(self) -> bool:
        return can_snapshot(self._envs[0])

    def branch(self, actions: np.ndarray, wanted: np.ndarray) -> HostStep:
        """Takes the arrays of all environments, and gives `BranchingEnvs.branch` of its own."""
        out, count = self._out, wanted.shape[1]
        clear_outcome(out)
        ends = HostStep(*(np.repeat(array[:, None], count, 1) for array in out))

        def try_all(row: int) -> None:
            index, before = self._indices[row], [array[row].copy() for array in out]
            rows = actions[index].reshape(count, self._spec.num_agents, -1).tolist()
            attempts = {j: rows[j] for j in np.flatnonzero(wanted[index]).tolist()}
            for j in self._players[row].try_steps(attempts):
                for array, end, old in zip(out, ends, before, strict=True):
                    end[row, j], array[row] = array[row], old

        self._each(try_all)
        if self._state is None:
            ends.state[:] = ends.observations.reshape(*ends.valid.shape, -1)[..., self._joined]
        for name in ("observations", "agent_rewards", "state"):
            if len(places := np.argwhere(~np.isfinite(getattr(ends, name)))):
                raise RunError(
                    f"Environment {self._indices[places[0, 0]]}: a branch gave a NaN or an "
                    f"infinity in its {name.removeprefix('agent_')}."
                )
        return ends

    def render(self) -> np.ndarray:
        env = self._envs[0]
        inner = getattr(env, "unwrapped", env)
        unset = getattr(inner, "render_mode", "") is None
        hint = "Set env.kwargs.render_mode to rgb_array, if the environment has that mode."
        try:
            if unset:
                inner.render_mode = "rgb_array"
            with _keeping_global_generators():
                frame = np.array(env.render())
        except Exception as error:
            raise UsageError(f"render() raised {error!r}. {hint}") from error
        finally:
            if unset:
                inner.render_mode = None
        if frame.ndim != 3 or frame.shape[2] not in (3, 4):
            raise UsageError(f"render() gave no [height, width, 3] picture. {hint}")
        return frame[..., :3].astype(np.uint8)

    def close(self) -> None:
        while self._envs:
            env = self._envs.pop()
            try:
                if hasattr(env, "close"):
                    env.close()
            except Exception as error:  # It must not hide the failure that led here.
                warnings.warn(f"An environment's close() raised {error!r}.", stacklevel=1)

    def _make(self, row: int) -> None:
        env, self._note = self._recipe.make()
        inner = getattr(env, "unwrapped", env)
        if any(inner is getattr(other, "unwrapped", other) for other in self._envs[:1]):
            raise UsageError(
                "The same environment object was returned twice. Several are played at once, so "
                "each call must make a new one."
            )
        self._envs.append(env)

    def _each(self, act: Callable[[int], None]) -> None:
        with _keeping_global_generators():
            for row, generators in enumerate(self._generators):
                try:
                    with generators:
                        act(row)
                except Exception as error:
                    if isinstance(error, UsageError) and act == self._make:
                        raise
                    raise self._failure(row, error) from error

    def _advance(self, act: Callable[[int], None]) -> None:
        out = self._out
        clear_outcome(out)
        self._each(act)
        if self._state is None:
            out.state[:] = out.observations.reshape(len(out.state), -1)[:, self._joined]
        self._check_finite()

    def _check_finite(self) -> None:
        names = [f"agent {agent.name!r}" for agent in self._spec.agents]
        for field in ("observations", "agent_rewards", "rewards", "state"):
            array = getattr(self._out, field)
            if np.isfinite(array).all():
                continue
            row, *at = place = np.argwhere(~np.isfinite(array))[0].tolist()
            if field == "observations":
                source = f"{names[at[0]]}: {self._codec.features[at[0]].field_at(at[1])}"
            elif field == "state" and self._state:
                source = self._state.field_at(at[0])
            else:
                source = f"{names[at[0]]}: the reward" if at else "the team's reward"
            value = "NaN" if np.isnan(array[tuple(place)]) else "an infinite value (in float32)"
            raise RunError(f"Environment {self._indices[row]}: {source} holds {value}.")

    def _failure(self, row: int, error: Exception) -> RunError:
        name = f"Environment {self._indices[row]}"
        if isinstance(error, FormatError):
            return RunError(f"{name}: {error}.")
        trace = "".join(traceback.format_exception(error)).rstrip()
        return RunError(f"{name} raised {type(error).__name__}: {error}\n{trace}")


def _joined_order(spec: EnvSpec) -> np.ndarray:
    """Indices into the padded [N * O] observations: all images, then the rest, less padding."""
    pixels, rest = [], []
    for i, agent in enumerate(spec.agents):
        own = i * spec.observation_size + np.arange(agent.observation_size)
        split = sum(map(math.prod, agent.images))
        pixels.append(own[:split])
        rest.append(own[split:])
    return np.concatenate(pixels + rest)
