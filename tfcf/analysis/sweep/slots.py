"""Shares a machine's cores and GPUs out among runs, without importing TensorFlow."""

import math
import os
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

import psutil

from tfcf.distribute.affinity import usable_cores
from tfcf.errors import RunError

_BYTES_PER_RUN = 1.5e9


@dataclass(frozen=True)
class Machine:
    cores: list[int]
    gpus: list[str]
    cpu_quota: float
    free_bytes: float

    @classmethod
    def detect(cls) -> "Machine":
        free = min(psutil.virtual_memory().available, _container_limit("memory.max"))
        return cls(usable_cores(), _visible_gpus(), _container_limit("cpu.max"), free)


@dataclass(frozen=True)
class Slot:
    """Where one run at a time goes."""

    cores: list[int]
    gpus: list[str]

    def environment(self) -> dict[str, str]:
        # Where a process cannot be pinned, its thread count still keeps it to its share.
        threads = dict.fromkeys(("TF_NUM_INTRAOP_THREADS", "OMP_NUM_THREADS"), str(len(self.cores)))
        environment = threads | {"TF_FORCE_GPU_ALLOW_GROWTH": "true"} | dict(os.environ)
        if self.gpus:
            environment["CUDA_VISIBLE_DEVICES"] = ",".join(self.gpus)
        return environment


def make_slots(machine: Machine, runs: int, jobs: int | None, gpus_per_run: int) -> list[Slot]:
    """With more jobs than cores or GPUs, slots take turns at sharing them."""
    cores, gpus = machine.cores, machine.gpus
    gpus_per_run = min(gpus_per_run, len(gpus))
    if jobs is None:
        devices = len(gpus) // gpus_per_run if gpus else min(len(cores), machine.cpu_quota)
        jobs = max(1, int(min(devices, machine.free_bytes / _BYTES_PER_RUN)))
    jobs = min(jobs, runs)
    slots = []
    for job in range(jobs):
        first, end = job * len(cores) // jobs, (job + 1) * len(cores) // jobs
        own_gpus = [gpus[(job * gpus_per_run + i) % len(gpus)] for i in range(gpus_per_run)]
        slots.append(Slot(cores[first : max(end, first + 1)], own_gpus))
    return slots


def _visible_gpus() -> list[str]:
    if not shutil.which("nvidia-smi"):
        return []
    if (listed := os.environ.get("CUDA_VISIBLE_DEVICES")) is not None:
        return [gpu.strip() for gpu in listed.split(",") if gpu.strip() not in ("", "-1")]
    query = ["nvidia-smi", "--query-gpu=uuid", "--format=csv,noheader"]
    try:
        answer = subprocess.run(query, capture_output=True, text=True, timeout=30)
    except subprocess.TimeoutExpired as error:
        raise RunError("nvidia-smi hangs. Set CUDA_VISIBLE_DEVICES to name the GPUs.") from error
    return answer.stdout.split() if answer.returncode == 0 else []


def _container_limit(name: str) -> float:
    """A container sees all of its host's cores and memory, but may use only this much."""
    try:
        limit, *period = Path("/sys/fs/cgroup", name).read_text().split()
        return int(limit) / int(period[0] if period else 1)
    except (OSError, ValueError):
        return math.inf
