"""From a run's folder to the page and the figures of `tfcf credit`."""

import os
from pathlib import Path
from typing import Any

import numpy as np

from tfcf.analysis.credit.agreement import agreement
from tfcf.analysis.credit.audit import audit
from tfcf.analysis.credit.page import page
from tfcf.bookkeeping.checkpoints import replacing
from tfcf.distribute.replicas import Replicas
from tfcf.envs.tasks import make_task
from tfcf.errors import UsageError
from tfcf.learners.factory import make_learner
from tfcf.saved.run import SavedRun


def credit(
    run_dir: str | os.PathLike[str], to: str | os.PathLike[str], rollouts: int = 16
) -> dict[str, Any]:
    """Writes the page, and gives its figures. `rollouts` are played from each branch."""
    path = Path(to).expanduser()
    if path.suffix.lower() not in (".html", ".htm") or path.is_dir():
        raise UsageError(f"--to {to}: expected the name of an HTML file, such as credit.html.")
    if rollouts < 2:
        raise UsageError(f"rollouts: a sampling error needs at least 2, not {rollouts}.")
    saved = SavedRun(run_dir)
    # Short episodes make up in number what they lack in steps.
    episodes = max(16, 256 // (saved.spec.episode_limit or 256))
    if not saved.config().env.is_tensor_task:
        raise UsageError(
            f"credit plays thousands of roll-outs on from the middle of an episode, which only "
            f"tensor tasks can do, and this run's environment is stepped in Python "
            f"({saved.spec.backend})."
        )
    config = saved.config({"env.num_envs": episodes, "distribute.replicas": 1})
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise UsageError(f"--to {to}: cannot make its folder: {error.strerror}.") from error
    task = make_task(config.env)
    learner = make_learner(task.spec, config, saved.kind)
    if learner.team_policy.acts_in_turn:
        raise UsageError(
            "credit changes one agent's action and keeps the others', which does not fit this "
            "run's policy, whose agents act in turn."
        )
    saved.load_into(learner)
    found = audit(task, learner, Replicas(1, config.train.compile), rollouts)
    sizes = np.abs(found.credit * found.acting).sum(0) / np.maximum(found.acting.sum(0), 1)
    figures = {
        **agreement(found),
        "mean_absolute_credit": {
            agent.name: float(size) for agent, size in zip(task.spec.agents, sizes, strict=True)
        },
        "episodes": len(np.unique(found.episodes)),
        "steps": len(found.episodes),
        "rollouts": rollouts,
        "simulated_steps": found.simulated_steps,
        "backend": task.spec.backend,
    }
    text = page(found, figures, task, config)
    with replacing(path) as file:
        file.write(text.encode())
    return figures
