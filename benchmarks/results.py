"""Trains shipped configs over seeds, and prints the table of docs/results.md.

python benchmarks/results.py --out runs/results                  # every row
python benchmarks/results.py --out runs/results iql_smac --seeds 0,1,2,3,4

Finished runs are skipped, so several of these can share one folder.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
from pathlib import Path

CONFIGS = Path(__file__).parent.parent / "configs"
BLIND = "network.blind=true,network.recurrent=gru"
VARIANTS = [
    f"mappo_smac_2s3z,{BLIND}",
    f"mappo_smac_5m_vs_6m,{BLIND}",
    f"mappo_smacv2,{BLIND}",
    *(
        f"{team},env.map={race}_5_vs_5"
        for race in ("terran", "zerg")
        for team in ("qmix_smacv2", "mappo_smacv2", f"mappo_smacv2,{BLIND}")
    ),
    "mappo_lbf,env.id=Foraging-10x10-3p-3f-v3",
    "mappo_lbf,env.id=Foraging-8x8-2p-2f-coop-v3",
]
# Each with the baseline that it claims to beat, at the same number of steps.
COMPARISONS = [
    *("qplex_spread", "qplex_spread,learner.name=qmix"),
    *("apex_spread", "qplex_spread,learner.name=iql"),
    *("impala_spread", "a3c_spread"),
    "masac_spread",
    "maddpg_spread,env.kwargs.continuous_actions=true,train.total_steps=300000,"
    "learner.lr_decay_steps=300000,learner.epsilon_steps=100000",
    *("happo_lbf", "mat_lbf", "mappo_messages_lbf", "happo_lbf,learner.name=mappo"),
    *("isac_pendulum", "iddpg_pendulum"),
]


def train(row, seed, folder):
    """A row is a config's name, then any overrides, with commas between."""
    config, *overrides = row.split(",")
    command = [sys.executable, "-m", "tfcf.run", "--config", config, "--out", folder]
    command += [f"--set={key}" for key in (f"seed={seed}", *overrides)]
    before = sum(os.times()[2:4])
    resume = ["--resume"] if folder.exists() else []
    subprocess.run(command + resume, check=True, stdout=subprocess.DEVNULL)
    (folder / "cpu_seconds").write_text(str(sum(os.times()[2:4]) - before))


def training_wins(folder):
    """The win rate of the exploring policy, over the last tenth of the logged lines."""
    lines = map(json.loads, (folder / "metrics.jsonl").read_text().splitlines())
    rates = [line["win_rate"] for line in lines if line.get("win_rate") is not None]
    return f"{statistics.mean(rates[len(rates) * 9 // 10 :]):.0%}" if rates else ""


def print_row(row, folders):
    runs = [json.loads((folder / "summary.json").read_text()) for folder in folders]
    scores = [run["eval"] for run in runs]
    cells = (
        f"`{row}`",
        f"{runs[0]['env_steps'] / 1e6:.2f}",
        ", ".join(f"{score['return_mean']:.3g}" for score in scores),
        ", ".join(f"{s['win_rate']:.0%}" for s in scores if s["win_rate"] is not None),
        ", ".join(filter(None, map(training_wins, folders))),
        f"{max(float((folder / 'cpu_seconds').read_text()) for folder in folders) / 60:.1f}",
        f"{max(run['peak_rss_mb'] for run in runs) / 1024:.1f}",
    )
    print("|", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("rows", nargs="*", help="default: every shipped config")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--seeds", default="0,1,2")
    parser.add_argument(
        "--comparisons", action="store_true", help="add the rows of learners beside their baselines"
    )
    flags = parser.parse_args()
    rows = flags.rows + COMPARISONS * flags.comparisons
    print("| Config | Million steps | Return | Wins | Wins in training | CPU minutes | Peak GB |")
    print("|---" * 7 + "|")
    for row in rows or sorted([path.stem for path in CONFIGS.glob("*.yaml")] + VARIANTS):
        folders = {seed: flags.out / row / f"seed-{seed}" for seed in flags.seeds.split(",")}
        for seed, folder in folders.items():
            if not (folder / "cpu_seconds").exists():
                train(row, seed, folder)
        print_row(row, folders.values())
