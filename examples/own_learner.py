"""A learner from scratch: advantage actor-critic. python -m examples.own_learner"""

import tensorflow as tf

import tfcf
from tfcf import Batch, Loss


class A2C(tfcf.Learner):
    class Settings(tfcf.Learner.Settings):
        td_lambda: float = 0.8
        entropy: float = 0.01

    def build(self) -> None:
        self.actor = self.make_actor()
        self.critic = self.make_critic(central=True)

    def losses(self, batch: Batch, targets: dict[str, tf.Tensor]) -> dict[str, Loss]:
        policy = self.policy(self.actor.unroll(batch)[:-1], batch.action_mask[:-1])
        seen = tf.where(batch.alive[..., None], batch.observations, 0.0)
        values = self.critic(seen, batch.state)[..., 0]  # [T + 1, B, N]
        errors = self.returns(batch, values, self.settings.td_lambda) - values[:-1]
        advantages = tf.stop_gradient(tfcf.ops.standardize(errors, batch.actor_mask))
        return {
            "critic_loss": Loss(tf.square(errors), batch.acting),
            "actor_loss": Loss(-advantages * policy.log_prob(batch.actions), batch.actor_mask),
            "entropy": Loss(policy.entropy(), batch.actor_mask, weight=-self.settings.entropy),
        }


def main(overrides: dict | None = None, out: str | None = None) -> dict:
    keys = {"learner.name": "examples.own_learner:A2C", "train.total_steps": 1_000_000}
    return tfcf.train(tfcf.load_config(keys, overrides), out=out).summary


if __name__ == "__main__":
    main()
