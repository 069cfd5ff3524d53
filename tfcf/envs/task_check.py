"""Checks a user's tensor task against the interface, by tracing it. Nothing is run."""

import math
import traceback
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from tfcf.envs.task import Outcome, Task, View
from tfcf.errors import UsageError
from tfcf.spec import AgentSpec, EnvSpec

_ROWS = 13
"""An unusual batch size, so that a swapped axis shows."""


def check_task(task: Task, name: str) -> None:
    """Raises a `UsageError` for the first thing about `task` that would break training."""
    spec = _checked_spec(task, name)
    n = spec.num_agents
    keys = tf.TensorSpec([_ROWS], tf.int64)
    actions = tf.TensorSpec([_ROWS, n, *spec.action_shape], spec.action_dtype)

    world = _trace(f"{name}.reset", task.reset, keys)
    for place, leaf in _leaves(world).items():
        if not isinstance(leaf, tf.TensorSpec):
            raise UsageError(f"{name}.reset: {place} is {leaf!r}, but a world holds only tensors.")
        if not leaf.shape.is_fully_defined() or leaf.shape[:1] != [_ROWS]:
            raise UsageError(
                f"{name}.reset: {place} has the shape {leaf.shape} for B = {_ROWS} keys. Each "
                "tensor of a world must have a fixed shape that leads with B."
            )

    stepped = _trace(f"{name}.step", task.step, world, actions, keys)
    if not (isinstance(stepped, tuple) and len(stepped) == 2 and isinstance(stepped[1], Outcome)):
        raise UsageError(f"{name}.step must return a pair: the world and a tfcf.envs.Outcome.")
    next_world, outcome = stepped
    try:
        tf.nest.assert_same_structure(world, next_world)
    except (TypeError, ValueError):
        raise UsageError(
            f"{name}.step returns a {type(next_world).__name__} of {list(_leaves(next_world))}, "
            f"but reset a {type(world).__name__} of {list(_leaves(world))}. They must be alike."
        ) from None
    _compare(f"{name}.step", _leaves(next_world), _leaves(world))
    if spec.has_wins != (outcome.won is not None):
        raise UsageError(f"{name}.step must give Outcome.won if spec.has_wins is set, else not.")
    flag = tf.TensorSpec([_ROWS], tf.bool)
    due = Outcome(tf.TensorSpec([_ROWS, n]), flag, flag, flag if spec.has_wins else None)
    _compare(f"{name}.step", outcome._asdict(), due._asdict())

    view = _trace(f"{name}.observe", task.observe, world)
    if not isinstance(view, View):
        raise UsageError(f"{name}.observe must return a tfcf.envs.View.")
    seen = View(
        observations=tf.TensorSpec([_ROWS, n, spec.observation_size]),
        state=tf.TensorSpec([_ROWS, spec.state_size]),
        legal=tf.TensorSpec([_ROWS, n, spec.num_actions], tf.bool),
        present=tf.TensorSpec([_ROWS, n], tf.bool),
    )
    _compare(f"{name}.observe", view._asdict(), seen._asdict())


def _checked_spec(task: Task, name: str) -> EnvSpec:
    spec = getattr(task, "spec", None)
    if not isinstance(spec, EnvSpec):
        raise UsageError(f"{name}: the constructor must set self.spec to a tfcf.envs.EnvSpec.")
    agents = spec.agents
    if not (isinstance(agents, tuple) and agents and all(isinstance(a, AgentSpec) for a in agents)):
        raise UsageError(f"{name}: spec.agents must be a tuple of one or more AgentSpec.")
    if len({agent.name for agent in agents}) < len(agents):
        raise UsageError(f"{name}: the agents' names repeat: {[agent.name for agent in agents]}.")
    for agent in agents:
        if problem := _agent_problem(agent):
            raise UsageError(f"{name}: agent {agent.name!r}: {problem}.")
    if not _is_count(spec.state_size) or _pixels(spec.state_images) > spec.state_size:
        raise UsageError(f"{name}: spec.state_size must be 1 or more, and hold any state_images.")
    if spec.episode_limit is not None and not _is_count(spec.episode_limit):
        raise UsageError(f"{name}: spec.episode_limit must be None, or 1 or more.")
    if spec.two_level and (len(spec.choices) != 2 or spec.num_continuous):
        raise UsageError(f"{name}: two_level needs exactly two choices and no continuous values.")
    return spec


def _agent_problem(agent: AgentSpec) -> str | None:
    if not isinstance(agent.name, str):
        return "its name must be a str"
    for field in ("choices", "low", "high", "images"):
        if not isinstance(getattr(agent, field), tuple):
            return f"{field} must be a tuple, but is {getattr(agent, field)!r}"
    if not _is_count(agent.observation_size) or _pixels(agent.images) > agent.observation_size:
        return "observation_size must be an int of 1 or more, and hold any images"
    if not agent.choices and not agent.low:
        return "it cannot act: give it choices, or low and high"
    if not all(map(_is_count, agent.choices)):
        return f"each choice must be an int of 1 or more, but they are {agent.choices}"
    bounds = zip(agent.low, agent.high, strict=False)
    if len(agent.low) != len(agent.high) or not all(
        -math.inf < a < b < math.inf for a, b in bounds
    ):
        return "low and high must be finite and equally long, with each low under its high"
    return None


def _is_count(value: object) -> bool:
    return isinstance(value, int) and value >= 1


def _pixels(images: tuple[tuple[int, int, int], ...]) -> int:
    return sum(map(math.prod, images))


def _trace(where: str, method: Callable[..., Any], *inputs: Any) -> Any:
    """What `method` returns for tensors like `inputs`, with a `TensorSpec` for each tensor."""
    results = []

    def describe(leaf: Any) -> Any:
        return tf.TensorSpec(leaf.shape, leaf.dtype) if tf.is_tensor(leaf) else leaf

    def call(*arguments: Any) -> None:
        results.append(tf.nest.map_structure(describe, method(*arguments)))

    try:
        graph = tf.function(call, autograph=False).get_concrete_function(*inputs).graph
    except Exception as error:
        own_file = getattr(getattr(method, "__code__", None), "co_filename", None)
        frames = [f for f in traceback.extract_tb(error.__traceback__) if f.filename == own_file]
        line = f" ({own_file}, line {frames[-1].lineno})" if frames else ""
        raise UsageError(
            f"{where} failed when traced{line}: {type(error).__name__}: {error}\nA task works on "
            "symbolic tensors: it cannot use NumPy, `if` or `while` on their values."
        ) from error

    definition = graph.as_graph_def()
    nested = [node for function in definition.library.function for node in function.node_def]
    for node in (*definition.node, *nested):
        if node.op.startswith("Random") or node.op in ("Multinomial", "TruncatedNormal"):
            raise UsageError(
                f"{where} draws from tf.random ({node.op}), which a run's seed and checkpoints do "
                "not cover. Draw from `keys`, with tfcf.ops.uniform or tfcf.ops.normal."
            )
    return results[-1]


def _leaves(world: Any) -> dict[str, Any]:
    paths = tf.__internal__.nest.yield_flat_paths(world)
    names = (".".join(map(str, ("world", *path))) for path in paths)
    return dict(zip(names, tf.nest.flatten(world), strict=True))


def _compare(where: str, given: dict[str, Any], expected: dict[str, Any]) -> None:
    for place, due in expected.items():
        if _describe(given[place]) != _describe(due):
            raise UsageError(
                f"{where}: {place} is {_describe(given[place])}, but must be {_describe(due)} "
                f"(traced with B = {_ROWS})."
            )


def _describe(leaf: Any) -> str:
    if isinstance(leaf, tf.TensorSpec):
        return f"{leaf.dtype.name} {leaf.shape}"
    return f"a {type(leaf).__name__}"
