"""Records one team's play, then trains QMIX from the files alone.

python -m examples.stored_data
"""

import tfcf

TASK = {"env.name": "spread", "network.recurrent": "none", "train.total_steps": 100_000}


def main(overrides: dict | None = None, out: str | None = None) -> dict:
    keys = TASK | (overrides or {})
    recorder = tfcf.callbacks.RecordTrajectories()
    run = tfcf.train(tfcf.load_config({"learner": {"name": "iac"}}, keys), [recorder], out=out)

    source = tfcf.RecordedBatches(run.run_dir / "trajectories")
    config = tfcf.load_config({"learner": {"name": "qmix"}}, keys)
    with tfcf.Experiment(config, source=source) as experiment:
        while not experiment.done:
            experiment.update(experiment.collect())
        return experiment.evaluate()


if __name__ == "__main__":
    main()
