"""Callbacks that read trajectories, log metrics and stop a run.

python -m examples.trajectory_metrics
"""

from typing import Any

import numpy as np

import tfcf

FIRST_ATTACK = 6  # SMAC's actions: no-op, stop, four moves, then one attack for each enemy.


class BattleStyle(tfcf.Callback):
    """Logs how often the agents attack, and how many are alive when a battle ends."""

    def on_rollout_end(self, progress: Any, batch: tfcf.Batch) -> None:
        played = batch.actions.numpy()[batch.acting]
        self.metrics = {"attack_share": float(np.mean(played >= FIRST_ATTACK))}
        # Time t + 1 follows step t, so after a last step it is the battle's final observation.
        final = batch.alive.numpy()[1:][batch.terminated | batch.truncated]
        if len(final):
            self.metrics["survivors"] = float(final.sum(-1).mean())

    def on_update_end(self, progress: Any, metrics: dict[str, float]) -> dict[str, float]:
        return self.metrics


class StopWhenWinning(tfcf.Callback):
    def __init__(self, win_rate: float) -> None:
        self.win_rate = win_rate

    def on_evaluation_end(self, progress: Any, result: dict[str, Any]) -> None:
        if result["win_rate"] >= self.win_rate:
            progress.stop()


def main(overrides: dict | None = None, out: str | None = None, win_rate: float = 0.9) -> dict:
    config = tfcf.load_config("coma_smac", overrides)
    return tfcf.train(config, [BattleStyle(), StopWhenWinning(win_rate)], out=out).summary


if __name__ == "__main__":
    main()
