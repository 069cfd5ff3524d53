"""What a run says of itself at its start and its end."""

import importlib.metadata
import platform
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf
import tensorflow_probability as tfp

import tfcf
from tfcf.training.callback import Progress
from tfcf.training.clock import Clock
from tfcf.training.job import Job
from tfcf.training.memory import peak_rss_mb


def banner(job: Job, run_dir: Path, env_steps: int) -> str:
    config, env, workers = job.config, job.config.env, job.replicas.peers.count
    task = f"smac {env.map}" if env.name == "smac" else env.id or env.name
    lines = [
        f"tfcf {tfcf.__version__}: {config.learner.name} on {task} ({job.spec.backend}), "
        f"{job.spec.num_agents} agents, {env.num_envs} environments, seed {config.seed}, "
        f"{job.replicas.count} x {_device_kind(job)}"
        + (f" on {workers} workers" if workers > 1 else ""),
        job.spec.note,
        f"Run folder: {run_dir}" + (f", resumed at {env_steps:,} steps" if env_steps else ""),
    ]
    return "\n".join(filter(None, lines))


def summarize(job: Job, progress: Progress, clock: Clock) -> dict[str, Any]:
    libraries = {"tfcf": tfcf, "tensorflow": tf, "keras": keras, "tensorflow_probability": tfp}
    trained = job.learner.inventory.trained
    return {
        "env_steps": progress.env_steps,
        "simulated_steps": progress.simulated_steps,
        "updates": progress.update,
        "parameters": sum(v.shape.num_elements() for part in trained.values() for v in part),
        "replicas": job.replicas.count,
        "workers": job.replicas.peers.count,
        "device": _device_kind(job),
        "steps_per_second": clock.steps_per_second(progress.env_steps),
        "startup_seconds": clock.startup_seconds,
        "wall_seconds": clock.wall_seconds,
        "peak_rss_mb": peak_rss_mb(),
        "backend": job.spec.backend,
        "note": job.spec.note,
        "versions": {
            "python": platform.python_version(),
            **{name: library.__version__ for name, library in libraries.items()},
            "numpy": np.__version__,
            **{name: importlib.metadata.version(name) for name in ("gymnasium", "pettingzoo")},
        },
    }


def _device_kind(job: Job) -> str:
    return tf.DeviceSpec.from_string(job.replicas.devices[0]).device_type
