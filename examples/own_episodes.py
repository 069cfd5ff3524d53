"""Adds episodes of your own during training: here, once more, each rollout's best one.

python -m examples.own_episodes
"""

from typing import Any

import tfcf


class RepeatTheBest(tfcf.Callback):
    def on_rollout_end(self, progress: Any, batch: tfcf.Batch) -> None:
        best = max(batch.episodes(), key=lambda episode: episode.rewards.numpy().sum())
        progress.add_episodes([best], weight=0.5)


SETTINGS: dict[str, Any] = {
    "env.name": "examples.custom_task:Rendezvous",
    "learner.name": "iql",
    "callbacks": ["examples.own_episodes:RepeatTheBest"],
    "train.total_steps": 20_000,
}

if __name__ == "__main__":
    tfcf.train(tfcf.load_config(None, SETTINGS))
