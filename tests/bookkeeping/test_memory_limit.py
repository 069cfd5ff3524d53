import psutil
import pytest

from tfcf.bookkeeping.memory import memory_limit


@pytest.mark.parametrize(
    ("line", "files", "limit"),
    [
        ("0::/", {"memory.max": "900"}, 900),
        ("0::/slurm/job/task", {"slurm/job/memory.max": "700\n", "slurm/memory.max": "800"}, 700),
        ("0::/job", {"job/memory.max": "max\n", "other/memory.max": "5"}, None),
        ("4:memory:/job", {"memory/job/memory.limit_in_bytes": "600"}, 600),
    ],
)
def test_the_least_limit_above_the_process_counts(tmp_path, line, files, limit):
    for name, text in (files | {"cgroup": f"{line}\n"}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert memory_limit(tmp_path / "cgroup", tmp_path) == (limit or psutil.virtual_memory().total)
