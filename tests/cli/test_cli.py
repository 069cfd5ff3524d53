import json
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest

from tfcf.cli import main, values
from tfcf.errors import RunError


@pytest.fixture
def run_dir(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("run").mkdir()
    Path("run/config.yaml").write_text("seed: 7\n")


def replace(monkeypatch, module, **functions):
    monkeypatch.setitem(sys.modules, module, SimpleNamespace(**functions))


@pytest.mark.parametrize(
    ("command", "status"),
    [("tfcf --help", 0), ("tfcf.run --config {} --set learner.name=iac --set seed=x", 2)],
)
def test_help_and_mistakes_do_not_wait_for_tensorflow(tmp_path, command, status):
    (tmp_path / "c.yaml").touch()
    words = [word.format(tmp_path / "c.yaml") for word in command.split()]
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", *words],
        capture_output=True,
        text=True,
        cwd=Path(__file__).parents[2],
    )
    assert done.returncode == status
    assert "pydantic" in done.stderr and "tensorflow" not in done.stderr
    assert "Traceback" not in done.stderr


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("", "COMMAND"),
        ("run", "give --config"),
        ("run --confg x", "Did you mean '--config'"),
        ("run --config absent.yaml", "no such file"),
        ("run --config run/config.yaml seed=1", "--set seed=1"),
        ("run --config run/config.yaml --set seed", "KEY=VALUE"),
        ("run --config run/config.yaml --set seed=[", "--set seed: "),
        (
            "run --config run/config.yaml --set sed=1",
            "--set: sed: unknown key. Did you mean 'seed'",
        ),
        ("run --resume", "--resume --out DIR"),
        ("evaluate --run . ", "Did you mean 'run'"),
        ("evaluate --run run --episodes 0", "1 or more"),
        ("export --run absent --to x", "no such folder"),
        ("sweep --config run/config.yaml --seeds 0,0 --out x", "repeats a seed"),
        ("sweep --config run/config.yaml --seeds 0 --grid learner.lr=1,x --out x", "--grid: learn"),
    ],
)
def test_a_mistake_is_one_line_and_status_2(run_dir, capsys, command, message):
    assert main(command.split()) == 2
    [line] = capsys.readouterr().err.splitlines()
    assert message in line
    assert not Path("x").exists()


@pytest.mark.parametrize(
    ("error", "status", "message"),
    [
        (RunError("NaN"), 1, "error: NaN\n"),
        (OSError(28, "No space left", "f"), 1, "error: f: No space left\n"),
        (KeyboardInterrupt(), 130, ""),
    ],
)
def test_how_a_resumed_run_ends(run_dir, monkeypatch, capsys, error, status, message):
    def run(config, out, resume, started):
        assert started == pytest.approx(psutil.Process().create_time(), abs=2)
        assert (config.seed, config.train.total_steps, out, resume) == (7, 10**6, "run", True)
        raise error

    replace(monkeypatch, "tfcf.training.trainer", run=run)
    assert main(["run", "--resume", "--out", "run", "--set", "train.total_steps=1e6"]) == status
    assert capsys.readouterr().err == message


def test_a_bug_keeps_its_traceback(run_dir, monkeypatch):
    replace(monkeypatch, "tfcf.training.trainer", run=lambda *_, **__: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        main(["run", "--config", "run/config.yaml"])


def test_evaluate_ends_with_json(run_dir, monkeypatch, capsys):
    replace(monkeypatch, "tfcf.analysis.evaluation", evaluate=lambda *given: {"given": given})
    assert main(["evaluate", "--run", "run", "--episodes", "5", "--set", "seed=1"]) == 0
    assert json.loads(capsys.readouterr().out) == {"given": ["run", 5, {"seed": 1}, None]}


def test_check_fails_on_a_problem(run_dir, monkeypatch, capsys):
    replace(monkeypatch, "tfcf.testing", check_config=lambda config: ["NaN reward"])
    assert main(["check", "--config", "run/config.yaml"]) == 2
    assert "NaN reward" in capsys.readouterr().err


def test_flag_values():
    assert values.seeds("0-2, 7") == [0, 1, 2, 7]
    assert values.grid(["a=5e-4,x:Y", "b=[],[c,d]"]) == {"a": [5e-4, "x:Y"], "b": [[], ["c", "d"]]}
    assert values.overrides(["a=1", "b=x=y", "a=2"]) == {"a": 2, "b": "x=y"}
