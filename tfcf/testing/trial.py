"""Two small updates on the probe task, to be run in different ways and compared."""

import dataclasses
import json
import math
from typing import Any

import numpy as np

from tfcf.batch import Batch
from tfcf.config import Config, load_config, override
from tfcf.imports import path_of
from tfcf.learners.base import Learner
from tfcf.spec import EnvSpec
from tfcf.testing.probe import Probe
from tfcf.training.pipeline import Pipeline

Arrays = dict[str, np.ndarray]

_LEAST_LENGTH = 6
_LEAST_ROWS_A_REPLICA = 4
_WIDEST = 16
# SGD, since Adam hides errors of scale. The clip is nearly always active, and with these rates a
# step has length 0.1, which moves the weights by far more than any tolerance.
_OPTIMIZER: dict[str, Any] = {
    "optimizer": "sgd",
    "max_grad_norm": 0.02,
    "lr": 5.0,
    "critic_lr": 5.0,
}


def trial_config(kind: type[Learner], config: Config, spec: EnvSpec) -> Config:
    """`config`'s learner and networks, small and eager, on a probe task with the spaces `spec`."""
    # A Python environment leaves out a state that nothing reads, but a task must have one.
    spec = dataclasses.replace(spec, state_size=spec.state_size or 1)
    schedule = kind(spec, config).schedule()
    length = _multiple(schedule.chunk_length or 1, _LEAST_LENGTH)
    rows = 2 * _multiple(schedule.minibatches, _LEAST_ROWS_A_REPLICA)
    learner = config.learner.model_dump(mode="json") | _OPTIMIZER
    learner |= {key: min(learner[key], 2) for key in ("epochs", "critic_steps") if key in learner}
    network = config.network.model_dump() | {"precision": "float32"}
    network |= {key: min(network[key], _WIDEST) for key in ("hidden", "critic_hidden")}
    document = {
        "seed": config.seed,
        "env": {
            "name": path_of(Probe),
            "kwargs": {"spec": json.loads(json.dumps(spec.to_json()))},
            "num_envs": rows,
        },
        "learner": learner | {"target_every": 1},
        "network": network,
        "replay": {
            "capacity": 2 * rows * length,
            "batch_size": rows,
            "warmup_steps": 0,
            "burn_in": min(config.replay.burn_in, 2),
            "priority": config.replay.priority,
            "first_priority": config.replay.first_priority,
        },
        "train": {
            "rollout_length": length,
            "compile": "eager",
            "actor_lag": min(config.train.actor_lag, 1),
        },
        "distribute": {"replicas": 1},
    }
    return load_config(document, settings=kind.Settings)


def _multiple(factor: int, least: int) -> int:
    return factor * math.ceil(least / factor)


class Trial:
    """A `Pipeline` from `trial_config`, with `changes` by dotted key."""

    def __init__(self, kind: type[Learner], config: Config, changes: dict[str, Any]) -> None:
        self.pipeline = Pipeline(override(config, changes), kind)
        self.learner = self.pipeline.learner

    def advance(self, update: int) -> Arrays:
        """Collects a rollout and makes the update with that index. Gives its `outcome`."""
        config = self.pipeline.config
        env_steps = update * config.env.num_envs * config.train.rollout_length
        self.pipeline.store(self.pipeline.collect(env_steps).shards, env_steps)
        self.shards: list[Batch] = self.pipeline.next_batch(update)
        return self.outcome(self.pipeline.update(self.shards, update))

    def outcome(self, metrics: dict[str, float]) -> Arrays:
        """The metrics and every variable, under names for a message."""
        logged = {f"the metric {name}": np.array(value) for name, value in metrics.items()}
        named = self.learner.inventory.named.items()
        return logged | {f"the variable {name}": variable.numpy() for name, variable in named}


def first_difference(expected: Arrays, found: Arrays, tolerance: float) -> str | None:
    """Describes the first array that is off by more than `tolerance`, absolute plus relative."""
    if expected.keys() != found.keys():
        return f"{min(expected.keys() ^ found.keys())} exists on one side only"
    for name in expected:
        one, other = np.float64(expected[name]), np.float64(found[name])
        if not np.allclose(other, one, rtol=tolerance, atol=tolerance):
            return f"{name} differs by {np.abs(one - other).max():.2g}"
    return None
