"""A PettingZoo environment that can branch, and a symmetry declared for it.

python -m examples.snapshot_env
"""

import copy
from typing import Any

import numpy as np

import tfcf
from examples.pettingzoo_env import LEFT, RIGHT, STAY, TwoSwitches


class BranchingSwitches(TwoSwitches):
    def snapshot(self) -> Any:
        return copy.deepcopy((self.agents, self.steps, self.places, self.rng))

    def restore(self, snapshot: Any) -> None:
        self.agents, self.steps, self.places, self.rng = copy.deepcopy(snapshot)


parallel_env = BranchingSwitches


def mirror(spec: tfcf.envs.EnvSpec) -> "tfcf.replay.Symmetry":
    """Every place is one-hot, in the observations and in the state that joins them."""
    length = spec.observation_size // 2

    def reverse(places: np.ndarray) -> np.ndarray:
        return places.reshape(-1, length)[:, ::-1].reshape(places.shape)

    return tfcf.replay.Symmetry(
        observations=reverse, state=reverse, actions=lambda table: table[:, [STAY, RIGHT, LEFT]]
    )


SETTINGS: dict[str, Any] = {
    "env.name": "pettingzoo",
    "env.id": "examples.snapshot_env",
    "learner.name": "iql",
    "replay.counterfactual": ["branch", {"symmetry": {"use": ["examples.snapshot_env:mirror"]}}],
    "train.total_steps": 10_000,
}

if __name__ == "__main__":
    tfcf.train(tfcf.load_config(None, SETTINGS))
