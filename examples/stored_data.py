"""Records one team's play, then trains QMIX from the files alone.

python -m examples.stored_data
"""

import tfcf

TASK = {"env.name": "spread", "network.recurrent": "none", "train.total_steps": 100_000}


def main(overrides: dict | None = None, out: str | None = None) -> dict:
    keys = TASK | (overrides or {})
    recording = {"learner.name": "iac", "callbacks": ["tfcf.callbacks:RecordTrajectories"]}
    run = tfcf.train(tfcf.load_config(keys, recording), out=out)

    stored = {"learner.name": "qmix", "train.data_from": str(run.run_dir)}
    return tfcf.train(tfcf.load_config(keys, stored), out=run.run_dir / "qmix").summary


if __name__ == "__main__":
    main()
