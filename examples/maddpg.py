"""MADDPG with continuous actions on `spread`, then the trained team in a PettingZoo loop.

python -m examples.maddpg
"""

import tfcf


def main(overrides: dict | None = None, out: str | None = None) -> float:
    keys = {
        "env.name": "spread",
        "env.kwargs": {"continuous_actions": True},
        "learner.name": "maddpg",
        "network.recurrent": "none",
        "train.total_steps": 500_000,
    }
    result = tfcf.train(tfcf.load_config(keys, overrides), out=out)

    env = tfcf.envs.parallel_env("spread", continuous_actions=True)
    policy, team_return = tfcf.load_policy(result.run_dir), 0.0
    observations, _ = env.reset(seed=0)
    policy.reset()
    while env.agents:
        observations, rewards, *_ = env.step(policy.act(observations))
        team_return += sum(rewards.values()) / len(rewards)
    print(f"One more episode: return {team_return:.1f}")
    return team_return


if __name__ == "__main__":
    main()
