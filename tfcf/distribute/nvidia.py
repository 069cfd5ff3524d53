"""What the system knows of NVIDIA GPUs, to explain why TensorFlow lists none."""

import os
import shutil
import subprocess
from pathlib import Path
from typing import NamedTuple

_DEVICE_FILES = Path("/dev")
_QUERY = ("--query-gpu=name,memory.total,driver_version", "--format=csv,noheader")


class Driver(NamedTuple):
    """What `nvidia-smi` says: a line for each GPU, or else why it cannot list them."""

    gpus: list[str]
    complaint: str = ""


def ask_driver() -> Driver:
    if not shutil.which("nvidia-smi"):
        return Driver([], "nvidia-smi is not installed")
    try:
        answer = subprocess.run(["nvidia-smi", *_QUERY], capture_output=True, text=True, timeout=30)
    except (OSError, subprocess.TimeoutExpired) as error:
        return Driver([], f"nvidia-smi did not answer: {error}")
    if answer.returncode:
        words = (answer.stdout + answer.stderr).split()
        return Driver([], f"nvidia-smi failed: {' '.join(words).rstrip('.')}")
    return Driver(answer.stdout.strip().splitlines())


def gpus_are_hidden() -> bool:
    """Whether CUDA_VISIBLE_DEVICES hides them all. Slurm may write NoDevFiles to do so."""
    return os.environ.get("CUDA_VISIBLE_DEVICES", "0").strip() in ("", "-1", "NoDevFiles")


def why_unusable(driver: Driver, built_with_cuda: bool) -> str | None:
    """For a TensorFlow that lists no GPU. None if this process has been given none to use."""
    # A scheduler leaves the files of other jobs' GPUs in sight, but not open to use.
    if not driver.gpus and not any(
        os.access(file, os.R_OK | os.W_OK) for file in _DEVICE_FILES.glob("nvidia[0-9]*")
    ):
        return None
    install = "In tfcf's clone, run: pip install '.[gpu]'"
    if not built_with_cuda:
        return f"This TensorFlow was built without CUDA, which needs Linux or WSL. {install}"
    if not driver.gpus:
        return f"Check the driver first ({driver.complaint}), then the CUDA libraries. {install}"
    listed = os.environ.get("CUDA_VISIBLE_DEVICES", "").split(",")[0].strip()
    names_one = listed.startswith(("GPU-", "MIG-")) or listed in map(str, range(len(driver.gpus)))
    if listed and not names_one:
        return (
            f"CUDA_VISIBLE_DEVICES starts with {listed!r}, and the GPUs here are numbered from 0 "
            f"to {len(driver.gpus) - 1}."
        )
    return f"The CUDA libraries are probably missing, or too new for the driver. {install}"
