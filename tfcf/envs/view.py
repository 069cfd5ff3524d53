"""Shows a tensor task as a PettingZoo parallel environment."""

from typing import Any

import numpy as np
import tensorflow as tf
from gymnasium import spaces
from pettingzoo import ParallelEnv

from tfcf.config.schema import EnvConfig
from tfcf.config.validation import validate
from tfcf.envs.python.codec import action_space_of
from tfcf.envs.task import Outcome, Task, View
from tfcf.envs.tasks import BUILT_IN, make_task
from tfcf.errors import UsageError
from tfcf.spec import AgentSpec

ByAgent = dict[str, Any]


def parallel_env(name: str, render_mode: str | None = None, **kwargs: Any) -> "TaskEnv":
    """A built-in task, or `module:Class`, as a PettingZoo `ParallelEnv`.

    `kwargs` are the task's `env.kwargs`; for `smac` also `map` and `start`, and for `lbf` and
    `rware` also `id`. `render_mode` is None or "rgb_array".
    """
    if render_mode not in (None, "rgb_array"):
        raise UsageError(f"render_mode must be 'rgb_array' or None, but is {render_mode!r}.")
    own_keys = {"smac": ("map", "start"), "lbf": ("id",), "rware": ("id",)}.get(name, ())
    keys = {key: str(kwargs.pop(key)) for key in own_keys if key in kwargs}
    env = validate(EnvConfig, {"name": name, "kwargs": kwargs, **keys}, "parallel_env")
    return TaskEnv(make_task(env), name, render_mode)


class TaskEnv(ParallelEnv):
    """One world of a task. Every agent stays in `agents` until the episode ends."""

    def __init__(self, task: Task, name: str, render_mode: str | None) -> None:
        self._task, self.render_mode = task, render_mode
        self.metadata = {"name": name, "render_modes": ["rgb_array"], "render_fps": 8}
        spec = task.spec
        self.possible_agents = [agent.name for agent in spec.agents]
        self.agents: list[str] = []
        self.state_space = _vector_space(spec.state_size)
        self.action_spaces = {agent.name: action_space_of(agent) for agent in spec.agents}
        self._possible = spec.possible_actions()
        self.observation_spaces = {
            agent.name: self._observation_space(i) for i, agent in enumerate(spec.agents)
        }
        self._rng = np.random.default_rng()
        self._world: Any = None
        # Traced once here: through `tf.function`, a handful of environments looks like retracing.
        keys = tf.TensorSpec([1], tf.int64)
        self._begin = tf.function(self._reset, autograph=False).get_concrete_function(keys)
        world = tf.nest.map_structure(
            lambda leaf: tf.TensorSpec(leaf.shape, leaf.dtype), self._begin.structured_outputs[0]
        )
        actions = tf.TensorSpec([1, spec.num_agents, *spec.action_shape], spec.action_dtype)
        # A user's task may have ops that XLA lacks.
        step = tf.function(self._step, jit_compile=name in BUILT_IN, autograph=False)
        self._advance = step.get_concrete_function(world, actions, keys)

    def observation_space(self, agent: str) -> spaces.Space:
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> spaces.Space:
        return self.action_spaces[agent]

    def reset(self, seed: int | None = None, options: Any = None) -> tuple[ByAgent, ByAgent]:
        if seed is not None:
            self._rng = np.random.default_rng(seed)
        self._world, view = self._begin(self._keys())
        self._view = _only_row(view)
        self.agents = list(self.possible_agents)
        return self._observations(), {name: {} for name in self.agents}

    def step(self, actions: ByAgent) -> tuple[ByAgent, ByAgent, ByAgent, ByAgent, ByAgent]:
        if not self.agents:
            raise UsageError("No episode is under way. Call reset() before step().")
        if set(actions) != set(self.agents):
            raise UsageError(f"step() needs actions for {self.agents}, but got {list(actions)}.")
        spec, names = self._task.spec, self.possible_agents
        rows = np.array([self._encode(i, actions[name]) for i, name in enumerate(names)])
        joint = tf.constant(rows.reshape(1, -1, *spec.action_shape).astype(spec.action_dtype))
        self._world, view, outcome = self._advance(self._world, joint, self._keys())
        self._view, outcome = _only_row(view), _only_row(outcome)

        info = {}
        if outcome.terminated or outcome.truncated:
            self.agents = []
            info = {"battle_won": bool(outcome.won)} if spec.has_wins else {}
        return (
            self._observations(),
            dict(zip(names, outcome.rewards.tolist(), strict=True)),
            dict.fromkeys(names, bool(outcome.terminated)),
            dict.fromkeys(names, bool(outcome.truncated)),
            {name: dict(info) for name in names},
        )

    def state(self) -> np.ndarray:
        self._require_world("state")
        return self._view.state.copy()

    def render(self) -> np.ndarray:
        if self.render_mode is None:
            raise UsageError("To draw frames, pass render_mode='rgb_array' to parallel_env.")
        self._require_world("render")
        return self._task.render(_only_row(self._world))

    def _reset(self, keys: tf.Tensor) -> tuple[Any, View]:
        world = self._task.reset(keys)
        return world, self._task.observe(world)

    def _step(self, world: Any, actions: tf.Tensor, keys: tf.Tensor) -> tuple[Any, View, Outcome]:
        world, outcome = self._task.step(world, actions, keys)
        return world, self._task.observe(world), outcome

    def _keys(self) -> tf.Tensor:
        return tf.constant(self._rng.integers(2**63, size=1, dtype=np.int64))

    def _require_world(self, method: str) -> None:
        if self._world is None:
            raise UsageError(f"Call reset() before {method}().")

    def _observation_space(self, i: int) -> spaces.Space:
        vector = _vector_space(self._task.spec.agents[i].observation_size)
        if not self._has_mask(i):
            return vector
        mask = spaces.Box(0, 1, self._own_mask(i, self._possible[i]).shape, np.int8)
        return spaces.Dict({"observation": vector, "action_mask": mask})

    def _observations(self) -> ByAgent:
        observations = {}
        for i, agent in enumerate(self._task.spec.agents):
            seen = self._view.observations[i, : agent.observation_size].copy()
            if self._has_mask(i):
                seen = {"observation": seen, "action_mask": self._own_mask(i, self._view.legal[i])}
            observations[agent.name] = seen
        return observations

    def _has_mask(self, i: int) -> bool:
        return self._task.spec.masked and bool(self._task.spec.agents[i].choices)

    def _own_mask(self, i: int, legal: np.ndarray) -> np.ndarray:
        """Agent `i`'s mask without padding: its choices' masks joined, or a two-level table."""
        spec = self._task.spec
        choices = spec.agents[i].choices
        own = legal[self._possible[i]].astype(np.int8)
        return own.reshape(choices) if spec.two_level else own[: sum(choices)]

    def _encode(self, i: int, action: Any) -> np.ndarray:
        """Agent `i`'s action -> its K choices and C values, in the form of `tfcf.spec`."""
        spec = self._task.spec
        agent = spec.agents[i]
        parts = _split(agent, action)
        if parts is None:
            space = self.action_spaces[agent.name]
            raise UsageError(f"{agent.name}: the action {action!r} is not in {space}.")
        choices, values = parts
        if self._has_mask(i):
            mask = self._own_mask(i, self._view.legal[i])
            starts = np.cumsum([0, *agent.choices[:-1]])
            places = tuple(choices) if spec.two_level else starts + choices
            if mask.any() and not mask[places].all():
                raise UsageError(
                    f"{agent.name}: the action {action!r} is illegal now. Its action_mask is "
                    f"{mask.tolist()}."
                )
        row = np.zeros(len(spec.choices) + spec.num_continuous)
        row[: len(choices)] = choices
        low, high = np.array(agent.low), np.array(agent.high)
        row[len(spec.choices) :][: len(low)] = np.clip(2 * (values - low) / (high - low) - 1, -1, 1)
        return row


def _split(agent: AgentSpec, action: Any) -> tuple[np.ndarray, np.ndarray] | None:
    """An action's choices and values, or None if it does not fit. Values may pass their bounds."""
    try:
        if not (agent.choices and agent.low):
            action = (action, ()) if agent.choices else ((), action)
        choices, values = (np.asarray(part, np.float64).ravel() for part in action)
    except (TypeError, ValueError):
        return None
    if len(choices) != len(agent.choices) or len(values) != len(agent.low):
        return None
    whole = (choices == np.floor(choices)) & (choices >= 0) & (choices < agent.choices)
    return (choices.astype(int), values) if whole.all() and np.isfinite(values).all() else None


def _only_row(tensors: Any) -> Any:
    return tf.nest.map_structure(lambda x: None if x is None else x.numpy()[0], tensors)


def _vector_space(size: int) -> spaces.Box:
    return spaces.Box(-np.inf, np.inf, (size,), np.float32)
