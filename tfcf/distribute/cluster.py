"""Finds the machines of a job, from `TF_CONFIG` or from Slurm."""

import itertools
import json
import re
from collections.abc import Mapping
from typing import NamedTuple

from absl import logging

from tfcf.errors import UsageError

_EXAMPLE = '{"cluster": {"worker": ["a:2222", "b:2222"]}, "task": {"type": "worker", "index": 0}}'


class Cluster(NamedTuple):
    """Each worker's `host:port`, the chief's first, and this process's place among them."""

    addresses: tuple[str, ...]
    rank: int


def find_cluster(environment: Mapping[str, str]) -> Cluster | None:
    """None for a process that trains alone. `TF_CONFIG` wins, so `{}` there turns Slurm's off."""
    if text := environment.get("TF_CONFIG", "").strip():
        cluster = _from_tf_config(text)
    elif environment.get("SLURM_STEP_NUM_TASKS", "1") != "1":
        # Only `srun` sets this. A batch script's own process is alone, whatever was allocated.
        cluster = None if _in_slurm_shell(environment) else _from_slurm(environment)
    else:
        return None
    return cluster if cluster and len(cluster.addresses) > 1 else None


def _from_tf_config(text: str) -> Cluster | None:
    def refusal(problem: str) -> UsageError:
        return UsageError(f"TF_CONFIG: {problem}. It should be like {_EXAMPLE}.")

    try:
        settings = json.loads(text)
    except ValueError as error:
        raise refusal(f"not JSON ({error})") from None
    if settings == {}:
        return None
    try:
        jobs = {name: list(hosts) for name, hosts in settings["cluster"].items()}
        job, index = settings["task"]["type"], int(settings["task"]["index"])
        own = jobs[job]
    except (AttributeError, KeyError, TypeError, ValueError):
        raise refusal("it needs a cluster, and a task whose type is in that cluster") from None
    if others := jobs.keys() - {"chief", "worker"}:
        raise refusal(f"every task trains, so there can be no {min(others)!r}")
    if not 0 <= index < len(own):
        raise refusal(f"task {index} is not among the {len(own)} of type {job!r}")
    addresses = (*jobs.get("chief", ()), *jobs.get("worker", ()))
    for address in addresses:
        port = re.fullmatch(r".+:(\d+)", address) if isinstance(address, str) else None
        if not port or not 0 < int(port[1]) < 2**16:
            raise refusal(f"{address!r} is not host:port")
        if addresses.count(address) > 1:
            raise refusal(f"{address} is listed twice")
    return Cluster(addresses, addresses.index(own[index]))


def _in_slurm_shell(environment: Mapping[str, str]) -> bool:
    """`srun --pty` gives its terminal to the first task, and the other tasks' shells exit."""
    if not environment.get("SLURM_PTY_PORT"):
        return False
    advice = "For one job on all tasks, use: srun env -u SLURM_PTY_PORT python ..."
    if environment.get("SLURM_PROCID", "0") != "0":
        # An `srun` from that shell passed the variable on. Each task would repeat the first's run.
        raise UsageError(
            f"This task inherited SLURM_PTY_PORT, so the first one is training alone. {advice}"
        )
    logging.warning("Training alone, since SLURM_PTY_PORT marks an interactive shell. %s", advice)
    return True


def _from_slurm(environment: Mapping[str, str]) -> Cluster:
    """TensorFlow's own resolver needs GPUs, and sorts the hosts out of Slurm's order."""
    try:
        hosts = _expand_hosts(environment["SLURM_STEP_NODELIST"])
        counts = _expand_counts(environment["SLURM_STEP_TASKS_PER_NODE"])
        # Jobs that share a node must not share ports. These lie below Linux's ephemeral ones.
        port = int(
            environment.get("TFCF_PORT") or 20000 + int(environment["SLURM_JOB_ID"]) % 750 * 16
        )
        addresses = tuple(
            f"{host}:{port + task}"
            for host, count in zip(hosts, counts, strict=True)
            for task in range(count)
        )
        # Unlike SLURM_PROCID, this holds however the tasks were dealt to the nodes.
        rank = sum(counts[: int(environment["SLURM_NODEID"])]) + int(environment["SLURM_LOCALID"])
    except (KeyError, ValueError) as error:
        problem = f"{error} is not set" if isinstance(error, KeyError) else str(error)
        raise UsageError(
            f"Cannot find the workers of this Slurm job step: {problem}. Set TF_CONFIG to name "
            "them, or to {} to train alone."
        ) from None
    return Cluster(addresses, rank)


def _expand_hosts(text: str) -> list[str]:
    """`n[08-10],m` -> n08, n09, n10, m."""
    hosts: list[str] = []
    for pattern in re.findall(r"(?:[^,\[]|\[[^\]]*\])+", text):
        parts = re.split(r"\[([^\]]*)\]", pattern)
        options = [_expand_ranges(part) if i % 2 else [part] for i, part in enumerate(parts)]
        hosts += map("".join, itertools.product(*options))
    return hosts


def _expand_ranges(text: str) -> list[str]:
    numbers: list[str] = []
    for span in text.split(","):
        first, _, last = span.partition("-")
        numbers += (str(n).zfill(len(first)) for n in range(int(first), int(last or first) + 1))
    return numbers


def _expand_counts(text: str) -> list[int]:
    """`2(x3),1` -> 2, 2, 2, 1."""
    pairs = re.findall(r"(\d+)(?:\(x(\d+)\))?", text)
    return [int(count) for count, repeats in pairs for _ in range(int(repeats or 1))]
