"""Measures what counterfactual replay saves against learners without it.

    python benchmarks/counterfactual.py --config iql_cer_spread --out runs/cer
    python benchmarks/counterfactual.py --config vdn_cer_mpe_spread --out runs/mpe \\
        --against vdn_mpe_spread --against vdn_cer_spread

Without --against, the control is the same config with its sources taken out. The goal is the best
final score of any arm that has no sources. Runs take turns in this one process, so their times
compare, and finished ones in --out are not repeated.
"""

import argparse
import json
import time
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow_probability as tfp

import tfcf
from tfcf.cli import values
from tfcf.config.schema import Config
from tfcf.config.transforms import BranchOptions

Runs = list[list[dict[str, float]]]
COSTS = ("real steps", "simulated steps", "gradient steps", "the model's", "wall s", "CPU s")


class Curve(tfcf.Callback):
    """Each evaluation's return, with what had been spent by then."""

    def __init__(self) -> None:
        self.points: list[dict[str, float]] = []
        self.start, self.rollouts = (time.monotonic(), time.process_time()), 0

    def on_rollout_end(self, progress: Any, batch: tfcf.Batch) -> None:
        self.rollouts += 1

    def on_evaluation_end(self, progress: Any, result: dict[str, Any]) -> None:
        plan, phases = progress.learner.schedule(), progress.learner.update_phases(0)
        in_an_update = len(phases) * plan.epochs * plan.minibatches * plan.critic_steps
        self.points.append(
            {
                "return": result["return_mean"],
                "real steps": progress.env_steps,
                "simulated steps": progress.simulated_steps,
                "gradient steps": progress.update * in_an_update,
                "the model's": self.rollouts * model_steps(progress.config),
                "wall s": time.monotonic() - self.start[0],
                "CPU s": time.process_time() - self.start[1],
            }
        )


def model_steps(config: Config) -> int:
    """A learned simulator's gradient steps after each rollout."""
    sources = config.replay.counterfactual
    branches = [BranchOptions(**one.options) for one in sources if one.name == "branch"]
    return sum(one.model.updates_per_rollout for one in branches if one.simulator == "learned")


def run(source: str, overrides: dict[str, Any], folder: Path) -> list[dict[str, float]]:
    config, saved = tfcf.load_config(source, overrides), folder / "curve.json"
    if not saved.exists():
        curve = Curve()
        tfcf.train(config, [curve], out=folder)
        saved.write_text(json.dumps(curve.points))
    elif tfcf.load_config(folder / "config.yaml") != config:
        raise SystemExit(f"{folder} was run with other settings. Choose another --out.")
    return json.loads(saved.read_text())


def table(runs: Runs, key: str) -> np.ndarray:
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


def summarize(arms: dict[str, Runs], controls: list[str]) -> None:
    best = max(controls, key=lambda name: table(arms[name], "return")[:, -1].mean())
    goal = table(arms[best], "return")[:, -1].mean()
    print(f"\nThe goal is {goal:.2f}, the final score of {best}.")
    print("\n| Arm | Return | " + " | ".join(COSTS) + " | |\n" + "|---" * 9 + "|")
    for name, runs in arms.items():
        returns = table(runs, "return")
        reached = np.flatnonzero(returns.mean(0) >= goal)
        for index in range(returns.shape[1]):
            mark = "first at the goal" if len(reached) and index == reached[0] else ""
            spent = " | ".join(f"{table(runs, key)[:, index].mean():,.0f}" for key in COSTS)
            print(f"| {name} | {interval(returns[:, index])} | {spent} | {mark} |")
    for name, runs in arms.items():
        print(f"\n{name}: final by seed {table(runs, 'return')[:, -1].round(2).tolist()}")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--config", required=True, help="one with replay.counterfactual set")
    parser.add_argument(
        "--against", action="append", default=[], help="another config, with or without sources"
    )
    parser.add_argument("--set", action="append", default=[], help="KEY=VALUE, for all arms")
    parser.add_argument(
        "--tuned", action="append", default=[], help="KEY=VALUE, for one more arm without sources"
    )
    parser.add_argument("--seeds", type=values.seeds, default="0-4")
    parser.add_argument("--out", required=True, type=Path)
    flags = parser.parse_args()
    shared, without = values.overrides(flags.set), {"replay.counterfactual": []}
    plans = {Path(source).stem: (source, shared) for source in [*flags.against, flags.config]}
    if len(plans) <= len(flags.against):
        parser.error("two of the configs have the same name")
    if not tfcf.load_config(flags.config, shared).replay.counterfactual:
        parser.error("this config has no replay.counterfactual, so there is nothing to compare")
    if not flags.against:
        plans["plain"] = flags.config, shared | without
    if flags.tuned:
        plans["tuned"] = flags.config, shared | without | values.overrides(flags.tuned)
    controls = [k for k, plan in plans.items() if not tfcf.load_config(*plan).replay.counterfactual]
    if not controls:
        parser.error("--against needs a config without replay.counterfactual, as the control")
    arms: dict[str, Runs] = {name: [] for name in plans}
    for seed in flags.seeds:
        for name, (source, keys) in plans.items():
            arms[name].append(run(source, keys | {"seed": seed}, flags.out / name / f"seed{seed}"))
    summarize(arms, controls)


if __name__ == "__main__":
    main()
