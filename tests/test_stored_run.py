"""A run in checkpoint format 1 opens, whole, in every release. Never make it anew."""

import json
import shutil
from pathlib import Path

import tfcf
from tfcf.analysis.evaluation import evaluate
from tfcf.training import checkpoints

STORED = Path(__file__).with_name("stored_run")
SUMMARY = json.loads((STORED / "summary.json").read_text())


def test_it_scores_what_it_scored():
    assert checkpoints.load_newest(STORED / "checkpoints").header["format_version"] == 1
    assert evaluate(STORED) == SUMMARY["eval"]


def test_its_policy_plays_the_best_joint_action():
    env = tfcf.envs.parallel_env("matrix", payoff=[[0, 1], [3, 0]])
    observations, _ = env.reset(seed=0)
    assert tfcf.load_policy(STORED).act(observations) == {"agent_0": 1, "agent_1": 0}


def test_it_resumes(tmp_path):
    run = shutil.copytree(STORED, tmp_path / "run")
    config = tfcf.load_config(run / "config.yaml", {"train.total_steps": SUMMARY["env_steps"] + 1})
    summary = tfcf.train(config, out=run, resume=True).summary
    assert summary["updates"] == SUMMARY["updates"] + 1
    assert summary["eval"] == SUMMARY["eval"]
