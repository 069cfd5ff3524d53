"""The child process that trains for a moment: `short_run DEVICE CONFIG RECORD [REFERENCE]`."""

import statistics
import sys
import time
from collections.abc import Mapping

import numpy as np
import tensorflow as tf

from tfcf.batch import Batch
from tfcf.bookkeeping.checkpoints import under
from tfcf.config import Config, load_config
from tfcf.errors import RunError
from tfcf.training.experiment import Experiment

_COMPARED_ROLLOUTS, _TIMED_ROLLOUTS = 3, 9
_LOGICAL_GPU_MB = 2048


def record(config: Config, reference: Mapping[str, np.ndarray] | None) -> dict[str, np.ndarray]:
    """The weights at the start, each rollout, the weights' changes and the times.

    Given a reference, it starts from those weights and learns from those rollouts. On its own
    ones, a single action that rounding tipped the other way would pass for a wrong gradient.
    """
    started, found = time.perf_counter(), {}
    with Experiment(config) as experiment:
        variables = experiment.learner.inventory.named
        for name, variable in variables.items():
            if reference:
                variable.assign(reference[f"start/{name}"])
            found[f"start/{name}"] = variable.numpy()
        for index in range(_COMPARED_ROLLOUTS):
            batch, prefix = experiment.collect(), f"rollout_{index}/"
            found |= {prefix + name: np.asarray(x) for name, x in batch.to_named().items()}
            experiment.update(Batch.from_named(under(prefix, reference)) if reference else batch)
            found.setdefault("startup_seconds", np.array(time.perf_counter() - started))
        # Other variables, such as the count of steps, follow each run's own rollouts.
        trained = {id(v) for part in experiment.learner.inventory.trained.values() for v in part}
        for name, variable in variables.items():
            if id(variable) in trained:
                found[f"change/{name}"] = variable.numpy() - found[f"start/{name}"]
        speeds = [_steps_per_second(experiment) for _ in range(_TIMED_ROLLOUTS)]
    return found | {"steps_per_second": np.array(statistics.median(speeds))}


def _steps_per_second(experiment: Experiment) -> float:
    started, steps = time.perf_counter(), experiment.progress.env_steps
    experiment.update(experiment.collect())
    return (experiment.progress.env_steps - steps) / (time.perf_counter() - started)


def _prepare(device: str, replicas: int | str) -> None:
    # TensorFloat-32 rounds a GPU's products to three digits, which would hide a small fault.
    tf.config.experimental.enable_tensor_float_32_execution(False)
    gpus = tf.config.list_physical_devices("GPU")
    if device == "CPU":
        tf.config.set_visible_devices([], "GPU")
    elif not gpus:
        raise RunError("TensorFlow no longer lists a GPU.")
    elif len(gpus) == 1 and replicas == 2:
        half = tf.config.LogicalDeviceConfiguration(memory_limit=_LOGICAL_GPU_MB)
        tf.config.set_logical_device_configuration(gpus[0], [half, half])


def main(device: str, config_path: str, record_path: str, reference_path: str = "") -> None:
    config = load_config(config_path)
    _prepare(device, config.distribute.replicas)
    reference = dict(np.load(reference_path)) if reference_path else None
    np.savez(record_path, **record(config, reference))  # type: ignore[arg-type]


if __name__ == "__main__":
    main(*sys.argv[1:])
