"""Runs that take a second, and callbacks and a task that upset them."""

import json
import os
import signal
from pathlib import Path

import numpy as np
import tensorflow as tf

import tfcf
from examples.custom_task import Rendezvous
from tfcf.bookkeeping import checkpoints

ROOT = Path(__file__).parents[1]
TINY = {
    "env.name": "matrix",
    "env.num_envs": 4,
    "network.hidden": 8,
    "network.critic_hidden": 8,
    "network.recurrent": "none",
    "network.normalize_inputs": False,
    "train.rollout_length": 2,
    "train.total_steps": 12,
    "train.compile": "eager",
    "eval.episodes": 4,
    "eval.every": 0,
}
# Episodes that span rollouts, with memory, masks and running statistics.
LONGER = {
    "env.name": "examples.custom_task:Rendezvous",
    "network.recurrent": "gru",
    "network.normalize_inputs": True,
    "train.rollout_length": 4,
    "train.compile": "graph",
}
OFF_POLICY = {
    "learner.name": "iql",
    "learner.target_every": 3,
    "replay.batch_size": 4,
    "replay.capacity": 64,
    "replay.warmup_steps": 0,
}


def config(*changes):
    return tfcf.load_config(None, {k: v for keys in (TINY, *changes) for k, v in keys.items()})


def train(out, *changes, callbacks=(), **options):
    return tfcf.train(config(*changes), callbacks, out=out, **options)


def flags(folder, *changes):
    """Those of the `run` command, for a run in `folder`/run."""
    path = Path(folder) / "tiny.yaml"
    path.write_text(tfcf.config.dump_config(config(*changes)))
    return ["--config", str(path), "--out", str(Path(folder) / "run")]


def environment(**more):
    """For a process that imports these modules, and reaches nothing through a proxy."""
    kept = {k: v for k, v in os.environ.items() if "proxy" not in k.lower()}
    return kept | {"PYTHONPATH": os.pathsep.join([str(ROOT), str(ROOT / "tests")]), **more}


def newest(run_dir):
    return checkpoints.load_newest(Path(run_dir) / "checkpoints")


def lines(run_dir):
    return [json.loads(line) for line in (Path(run_dir) / "metrics.jsonl").read_text().splitlines()]


def assert_same(one, other, atol=0.0):
    """Two runs' newest checkpoints hold the same weights, optimisers, environments and replay."""
    one, other = newest(one), newest(other)
    assert one.header["progress"] == other.header["progress"]
    assert one.arrays.keys() == other.arrays.keys()
    for name, array in one.arrays.items():
        if array.dtype.kind == "f":
            np.testing.assert_allclose(array, other.arrays[name], atol, atol, err_msg=name)
        else:
            np.testing.assert_array_equal(array, other.arrays[name], name)


class At(tfcf.Callback):
    """Calls `action(progress)` after one update."""

    def __init__(self, update, action):
        self.update, self.action = update, action

    def on_update_end(self, progress, metrics):
        if progress.update == self.update:
            self.action(progress)


class StopAt(At):
    def __init__(self, update):
        super().__init__(update, lambda progress: progress.stop())


class Signal(At):
    """Sends its own process the signal named by $SIGNAL, if there is one."""

    def __init__(self, update):
        name = os.environ.get("SIGNAL")
        super().__init__(update, lambda _: name and signal.raise_signal(signal.Signals[name]))


class Scramble(tfcf.Callback):
    """Large weights without biases, so that every input matters."""

    def on_update_end(self, progress, metrics):
        rng = np.random.default_rng(0)
        for weight in progress.learner.actor.weights:
            weight.assign(rng.normal(0, 0.5, weight.shape) * (weight.ndim > 1))


class Poisoned(Rendezvous):
    """Pays a NaN at an episode's sixth step."""

    def step(self, world, actions, keys):
        world, outcome = super().step(world, actions, keys)
        rewards = tf.where(world.steps[:, None] == 6, np.nan, outcome.rewards)
        return world, outcome._replace(rewards=rewards)
