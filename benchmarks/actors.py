"""Steps a second with and without asynchronous actors, where a step takes 1 to 20 ms at random.

python -m benchmarks.actors                  # the table of docs/actors.md
python -m benchmarks.actors apex --envs 8

Each environment has a worker of its own, and sleeps as if it were waiting for a simulator.
"""

import argparse
import time

import gymnasium
import numpy as np

import tfcf

WARM_UP_ROLLOUTS = 12
CARTPOLE = {"env.name": "gymnasium", "env.id": "CartPole-v1"}


class SlowSteps(gymnasium.Wrapper):
    def step(self, action):
        time.sleep(self.delays.uniform(0.001, 0.020))
        return super().step(action)

    def reset(self, **options):
        self.delays = np.random.default_rng()
        return super().reset(**options)


def slow_cartpole():
    return SlowSteps(gymnasium.make("CartPole-v1"))


def steps_per_second(keys, seconds):
    with tfcf.Experiment(tfcf.load_config(CARTPOLE, keys), env=slow_cartpole) as experiment:
        for _ in range(WARM_UP_ROLLOUTS):
            experiment.update(experiment.collect())
        started, steps = time.monotonic(), experiment.progress.env_steps
        while time.monotonic() < started + seconds:
            experiment.update(experiment.collect())
        return (experiment.progress.env_steps - steps) / (time.monotonic() - started)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    rows = ["impala", "apex", "apex,replay.updates_per_rollout=4"]
    parser.add_argument("rows", nargs="*", default=rows, help="a learner, then any overrides")
    parser.add_argument("--envs", type=int, default=16)
    parser.add_argument("--seconds", type=float, default=20)
    flags = parser.parse_args()
    for row in flags.rows:
        learner, *overrides = row.split(",")
        keys = {"learner.name": learner, "env.num_envs": flags.envs, "env.workers": flags.envs}
        keys |= {key: int(value) for key, value in (text.split("=") for text in overrides)}
        together, apart = (
            steps_per_second(keys | {"train.actor_lag": lag}, flags.seconds) for lag in (0, 2)
        )
        print(f"| `{row}` | {flags.envs} | {together:.0f} | {apart:.0f} | {apart / together:.2f} |")
