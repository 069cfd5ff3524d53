"""HAPPO (Kuba et al. 2022) from named optimisers and update phases.

The agents take MAPPO's update one after another. Each one's advantages are multiplied by the new
probability ratios of those before it.

    python -m examples.own_phases
"""

from functools import partial

import numpy as np
import tensorflow as tf

import tfcf
from tfcf.learners import MAPPO, Optimizer, Phase


class HAPPO(MAPPO):
    def make_optimizers(self) -> dict[str, Optimizer]:
        agents, lr = range(self.spec.num_agents), self.settings.lr
        return {f"agent_{i}": Optimizer(self.actor.weights_of(i), lr) for i in agents}

    def update_phases(self, update: int) -> list[Phase]:
        order = np.random.default_rng([self.config.seed, update]).permutation(self.spec.num_agents)
        turns = [
            Phase(f"agent_{i}", [f"agent_{i}"], after=partial(self.reweight, i)) for i in order
        ]
        return [*turns, Phase("critic", ["critic"])]

    def reweight(self, agent: int, batch: tfcf.Batch, targets: dict) -> dict[str, tf.Tensor]:
        ratios = self.ratio(batch, self.policy_at(batch, self.policy_features(batch)))
        return {"advantages": targets["advantages"] * ratios[..., agent, None]}


SETTINGS = {
    "env.name": "spread",
    "learner.name": "examples.own_phases:HAPPO",
    "learner.sharing": "none",
    "network.recurrent": "none",
    "train.total_steps": 200_000,
}

if __name__ == "__main__":
    tfcf.train(tfcf.load_config(None, SETTINGS))
