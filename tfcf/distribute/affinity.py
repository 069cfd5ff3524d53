"""The CPU cores that this process may use. Sweeps ask too, so it imports no TensorFlow."""

import os


def usable_cores() -> list[int]:
    if hasattr(os, "sched_getaffinity"):
        return sorted(os.sched_getaffinity(0))
    return list(range(os.cpu_count() or 1))
