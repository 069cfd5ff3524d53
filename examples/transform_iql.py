"""A transform for unshared IQL: pay each agent only what its own action added to the reward.

python -m examples.transform_iql
"""

from typing import Any

import tensorflow as tf

import tfcf
from tfcf.replay import Context, Transform


class DifferenceRewards(Transform):
    """Each agent gets its reward less what it would have got by the action `idle`."""

    simulates = True

    def __init__(self, idle: int = 0) -> None:
        self.idle = idle

    def apply(self, batch: tfcf.Batch, context: Context) -> tfcf.Batch:
        agents = context.learner.spec.num_agents
        without = []
        for agent in range(agents):
            actions = tf.where(tf.range(agents) == agent, self.idle, batch.actions)
            _, outcome = context.simulate(batch, actions)
            without.append(outcome.rewards[..., agent])
        return batch.replace(agent_rewards=batch.agent_rewards - tf.stack(without, -1))


SETTINGS: dict[str, Any] = {
    "env.name": "examples.custom_task:Rendezvous",
    "learner.name": "iql",
    "learner.sharing": "none",
    "learner.reward": "own",
    "replay.counterfactual": [{"name": "examples.transform_iql:DifferenceRewards", "idle": 1}],
    "train.total_steps": 50_000,
}

if __name__ == "__main__":
    tfcf.train(tfcf.load_config(None, SETTINGS))
