"""A run's folder, with users' own files in it and other runs beside it."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest
import tiny_runs as tiny
from tensorboard.backend.event_processing.plugin_event_accumulator import EventAccumulator

import tfcf
from tfcf.bookkeeping import checkpoints
from tfcf.bookkeeping.metrics import MetricsLog
from tfcf.bookkeeping.run_folder import RunFolder
from tfcf.callbacks import KeepBest
from tfcf.errors import UsageError

STORED = tiny.ROOT / "tests" / "stored_runs" / "coma"


def test_users_files_among_the_checkpoints_are_neither_read_nor_deleted(tmp_path):
    folder = shutil.copytree(STORED / "checkpoints", tmp_path / "checkpoints")
    [stored] = folder.iterdir()
    copies = ["1.npz", "2025-01-31.npz", "202501311200.npz", f"{stored.stem} copy.npz"]
    for name in [*copies, ".notes.partial"]:
        shutil.copy(stored, folder / name)
    np.savez(folder / "000000000001.npz", mine=[1])
    (folder / "999999999999.npz").mkdir()
    theirs = set(folder.iterdir()) - {stored}

    ours = checkpoints.save(folder, checkpoints.Checkpoint({}, {"a": np.ones(1)}), 7000, keep=1)
    assert set(folder.iterdir()) == theirs | {ours}
    assert list(checkpoints.load_newest(folder).arrays) == ["a"]


def test_a_resume_does_not_overwrite_a_config_that_the_user_wrote(tmp_path):
    (tmp_path / "config.yaml").write_text("seed: 1  # mine\n")
    with pytest.raises(UsageError, match="holds no run to resume"):
        RunFolder.choose(tiny.config(), tmp_path, resume=True)
    with pytest.raises(UsageError, match=r"not empty\. Choose another --out"):
        RunFolder.choose(tiny.config(), tmp_path, resume=False)
    RunFolder(tmp_path).write_config(tiny.config())
    assert RunFolder.choose(tiny.config(), tmp_path, resume=True).path == tmp_path


def test_keep_best_leaves_a_users_own_best_folder_alone(tmp_path):
    shutil.copytree(STORED, tmp_path / "best")
    learner = SimpleNamespace(spec=None)
    run = SimpleNamespace(run_dir=tmp_path, is_chief=True, config=tiny.config(), learner=learner)
    with pytest.raises(UsageError, match="KeepBest did not write"):
        KeepBest().on_run_start(run)


def test_runs_that_start_at_once_get_a_folder_each(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with ThreadPoolExecutor(8) as pool:
        folders = list(pool.map(RunFolder.reserve, [tiny.config()] * 8))
    assert len({folder.path for folder in folders}) == 8


def test_a_run_that_is_overtaken_while_it_starts_takes_the_next_folder(tmp_path, monkeypatch):
    class Slow(tfcf.learners.IAC):
        def build(self):
            super().build()
            (RunFolder.reserve(self.config).path / "config.yaml").touch()

    monkeypatch.chdir(tmp_path)
    with tfcf.Experiment(tiny.config(), Slow, callbacks=[tfcf.Callback()]) as experiment:
        assert experiment.run_dir.name.endswith("Slow_matrix_seed0-2")


@pytest.mark.parametrize(("resumed_at", "steps"), [(10, [10, 15]), (0, [15])])
def test_tensorboard_drops_what_a_crash_threw_away(tmp_path, resumed_at, steps):
    log = MetricsLog(tmp_path / "metrics.jsonl", 0, 0)
    for step in (10, 20):
        log.write({"env_steps": step})
    MetricsLog(log.path, 0, resumed_at).write({"env_steps": 15})
    events = EventAccumulator(str(tmp_path), tensor_size_guidance={"scalars": 0}).Reload()
    assert [event.step for event in events.Tensors("env_steps")] == steps
