"""Measures what counterfactual replay gains over the same config without it.

    python benchmarks/counterfactual.py --config iql_cer_spread --out runs/cer

All arms have the same seeds, real steps and updates. Runs take turns in this one process, so
their times compare, and finished ones in --out are not repeated. For COMA it also gives the
correlation that `tfcf credit` finds between the critic's advantage and the true one.
"""

import argparse
import json
import time
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow_probability as tfp

import tfcf
from tfcf.analysis.credit import credit
from tfcf.cli import values


class Curve(tfcf.Callback):
    """Each evaluation's return, with what had been spent by then."""

    def __init__(self) -> None:
        self.points: list[dict[str, float]] = []
        self.start = (time.monotonic(), time.process_time())

    def on_evaluation_end(self, progress: Any, result: dict[str, Any]) -> None:
        self.points.append(
            {
                "return": result["return_mean"],
                "real steps": progress.env_steps,
                "simulated steps": progress.simulated_steps,
                "updates": progress.update,
                "wall s": time.monotonic() - self.start[0],
                "CPU s": time.process_time() - self.start[1],
            }
        )


def run(source: str, overrides: dict[str, Any], folder: Path) -> list[dict[str, float]]:
    config, saved = tfcf.load_config(source, overrides), folder / "curve.json"
    if not saved.exists():
        curve = Curve()
        tfcf.train(config, [curve], out=folder)
        if config.learner.name == "coma":
            audit = credit(folder, folder / "credit.html", rollouts=8)
            curve.points[-1]["correlation"] = audit["correlation"]
        saved.write_text(json.dumps(curve.points))
    elif tfcf.load_config(folder / "config.yaml") != config:
        raise SystemExit(f"{folder} was run with other settings. Choose another --out.")
    return json.loads(saved.read_text())


def table(runs: list[list[dict[str, float]]], key: str) -> np.ndarray:
    """[seeds, evaluations]. The last evaluation may fall just after another one in some runs."""
    count = min(map(len, runs))
    return np.array([[point[key] for point in [*run[: count - 1], run[-1]]] for run in runs])


def interval(scores: np.ndarray) -> str:
    """The mean over seeds, with Student's 95% interval."""
    if len(scores) == 1:
        return f"{scores[0]:.2f}"
    student = tfp.distributions.StudentT(len(scores) - 1.0, 0.0, 1.0)
    half = float(student.quantile(0.975)) * scores.std(ddof=1) / len(scores) ** 0.5
    return f"{scores.mean():.2f} ± {half:.2f}"


def summarize(arms: dict[str, list[list[dict[str, float]]]]) -> None:
    costs = ("real steps", "simulated steps", "updates", "wall s", "CPU s")
    goal = table(arms["plain"], "return")[:, -1].mean()
    print("\n| Arm | When | Return | " + " | ".join(costs) + " |\n" + "|---" * 8 + "|")
    for name, runs in arms.items():
        returns = table(runs, "return")
        reached = np.flatnonzero(returns.mean(0) >= goal)
        moments = {"at the end": -1}
        if len(reached):
            moments["first at plain's final score"] = reached[0]
        for moment, index in moments.items():
            spent = " | ".join(f"{table(runs, key)[:, index].mean():,.0f}" for key in costs)
            print(f"| {name} | {moment} | {interval(returns[:, index])} | {spent} |")
    for name, runs in arms.items():
        returns = table(runs, "return")
        print(f"\n{name}: mean curve {returns.mean(0).round(2).tolist()}")
        print(f"{name}: final by seed {returns[:, -1].round(2).tolist()}")
        if found := [run[-1]["correlation"] for run in runs if "correlation" in run[-1]]:
            print(f"{name}: the critic's correlation with the truth {interval(np.array(found))}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--config", required=True, help="one with replay.counterfactual set")
    parser.add_argument("--set", action="append", default=[], help="KEY=VALUE, for all arms")
    parser.add_argument(
        "--tuned", action="append", default=[], help="KEY=VALUE, for a second arm without sources"
    )
    parser.add_argument("--seeds", default="0,1,2,3,4")
    parser.add_argument("--out", required=True, type=Path)
    flags = parser.parse_args()
    shared = values.overrides(flags.set)
    if not tfcf.load_config(flags.config, shared).replay.counterfactual:
        parser.error("this config has no replay.counterfactual, so there is nothing to compare")
    changes: dict[str, Any] = {"plain": {"replay.counterfactual": []}, "counterfactual": {}}
    if flags.tuned:
        changes["tuned"] = changes["plain"] | values.overrides(flags.tuned)
    arms: dict[str, list[list[dict[str, float]]]] = {name: [] for name in changes}
    for seed in map(int, flags.seeds.split(",")):
        for name, own in changes.items():
            folder = flags.out / name / f"seed{seed}"
            arms[name].append(run(flags.config, shared | own | {"seed": seed}, folder))
    summarize(arms)


if __name__ == "__main__":
    main()
