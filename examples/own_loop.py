"""Your own training loop. It ends with the weights of `tfcf.train`: python -m examples.own_loop"""

import tfcf


def main(overrides: dict | None = None, out: str | None = None) -> tfcf.Learner:
    config = tfcf.load_config("coma_smac", overrides)
    with tfcf.Experiment(config, out=out) as experiment:
        while not experiment.done:
            batch = experiment.collect()
            metrics = experiment.update(batch)
        print(metrics, experiment.evaluate())
        experiment.save()
    return experiment.learner


if __name__ == "__main__":
    main()
