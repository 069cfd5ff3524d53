"""Writes a run's greedy policy as a SavedModel that needs only TensorFlow."""

import json
import os
import tempfile
from pathlib import Path
from typing import Any

import tensorflow as tf

from tfcf.analysis.graph_codec import GraphCodec
from tfcf.errors import RunError, UsageError
from tfcf.learners.base import Learner
from tfcf.learners.execution import execution
from tfcf.saved.run import SavedRun
from tfcf.step import Step
from tfcf.version import __version__

FORMAT_VERSION = 1


def export(
    run_dir: str | os.PathLike[str],
    to: str | os.PathLike[str],
    learner: type[Learner] | None = None,
) -> Path:
    """Writes the model, and `policy.json` that describes its tensors, in a new or empty folder."""
    target = Path(to).expanduser()
    if target.exists() and (not target.is_dir() or any(target.iterdir())):
        raise UsageError(f"{target} already exists. Remove it, or choose another --to.")
    saved = SavedRun(run_dir, learner)
    team = _Team(saved.learner(), GraphCodec(saved.header["codec"]))
    description = {
        "format_version": FORMAT_VERSION,
        "tfcf": __version__,
        "learner": saved.header["config"]["learner"]["name"],
        "execution": execution(team.learner),
        "env": saved.header["config"]["env"],
        "agents": [agent.name for agent in saved.spec.agents],
        "inputs": team.inputs,
        "state": team.state,
        "outputs": team.codec.outputs,
    }
    target.parent.mkdir(parents=True, exist_ok=True)
    # Written beside its place and then moved, so that a failure leaves no half model.
    with tempfile.TemporaryDirectory(prefix=".export", dir=target.parent) as scratch:
        partial = Path(scratch) / "model"
        try:
            team.save(partial)
        except tf.errors.OpError as error:
            raise RunError(f"Cannot write {target}: {error.message}") from error
        (partial / "policy.json").write_text(json.dumps(description, indent=2) + "\n")
        if target.exists():
            target.rmdir()
        partial.rename(target)
    return target


class _Team:
    """`Policy`, with its hidden state handed in and out, for any number of environments at once."""

    def __init__(self, learner: Learner, codec: GraphCodec) -> None:
        self.learner, self.codec = learner, codec
        spec = learner.spec
        team = [None, spec.num_agents]
        present = {"role": "present", "shape": team, "dtype": "bool"}
        self.inputs = codec.inputs | {"present": present}
        self.state: dict[str, dict[str, Any]] = {
            "memory": {"shape": [*team, learner.hidden_state_size], "dtype": "float32"},
            "last_actions": {"shape": [*team, *spec.action_shape], "dtype": spec.action_dtype},
            "was_present": {"shape": team, "dtype": "bool"},
        }

    def save(self, folder: Path) -> None:
        forms = {
            name: tf.TensorSpec(form["shape"], form["dtype"], name)
            for name, form in (self.inputs | self.state).items()
        }
        act = tf.function(self._act, autograph=False).get_concrete_function(forms)
        start = tf.function(self._initial_state, autograph=False).get_concrete_function(
            tf.TensorSpec([], tf.int32, "batch_size")
        )
        # Only what acting reads, so no critic goes along.
        module = tf.Module()
        module.weights = list(act.variables)
        tf.saved_model.save(module, str(folder), {"serving_default": act, "initial_state": start})

    def _initial_state(self, batch_size: tf.Tensor) -> dict[str, tf.Tensor]:
        return {
            name: tf.zeros([batch_size, *form["shape"][1:]], form["dtype"])
            for name, form in self.state.items()
        }

    def _act(self, inputs: dict[str, tf.Tensor]) -> dict[str, tf.Tensor]:
        present = inputs["present"]
        step = Step(
            tf.where(present[..., None], self.codec.observations(inputs), 0.0),
            self.codec.legal(inputs, tf.shape(present)[0]),
            present,
            present & ~inputs["was_present"],
            inputs["last_actions"],
        )
        # Learners are written for a batch of known size, so one row is traced and then widened.
        actions, hidden_state = tf.vectorized_map(
            self._act_alone, (step, inputs["memory"]), warn=False
        )
        state = {"memory": hidden_state, "last_actions": actions, "was_present": present}
        return self.codec.actions(actions) | state

    def _act_alone(self, row: tuple[Step, tf.Tensor]) -> tuple[tf.Tensor, tf.Tensor]:
        step, hidden_state = tf.nest.map_structure(lambda tensor: tensor[None], row)
        decision = self.learner.act(
            self.learner.scaled(step), hidden_state, tf.zeros([1], tf.int64)
        )
        return decision.greedy[0], decision.hidden_state[0]
