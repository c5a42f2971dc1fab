from types import SimpleNamespace

import pytest

import cvar_opt as co
from cvar_opt._data import memory as _memory


@pytest.fixture
def container(tmp_path, monkeypatch):
    def make(memberships, files):
        (tmp_path / "cgroup").write_text(memberships)
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text + "\n")
        _memory.machine_memory.cache_clear()

    monkeypatch.setattr(_memory, "_MEMBERSHIPS", tmp_path / "cgroup")
    monkeypatch.setattr(_memory, "_GROUPS", tmp_path)
    yield make
    _memory.machine_memory.cache_clear()


@pytest.mark.parametrize(
    ("memberships", "files"),
    [
        ("0::/\n", {"memory.max": "100000000"}),
        ("0::/pod/job\n", {"pod/job/memory.max": "max", "pod/memory.max": "100000000"}),
        ("5:cpu:/a\n4:memory:/docker/a\n", {"memory/memory.limit_in_bytes": "100000000"}),
    ],
)
def test_a_containers_limit_counts(container, memberships, files):
    container(memberships, files)
    with pytest.raises(ValueError, match=r"container has 0\.1 GB"):
        co.datasets.make_scenarios(1_000_000, 10)


def test_with_no_limit_it_is_the_machines(container):
    container("", {})
    whole = _memory.machine_memory()
    container("4:memory:/\n", {"memory/memory.limit_in_bytes": "9223372036854771712"})
    assert _memory.machine_memory() == whole < 1e15


def test_a_system_with_no_sysconf_tells_its_memory_too(container, monkeypatch):
    container("", {})
    monkeypatch.delattr("os.sysconf", raising=False)
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(total=256 * 10**9))
    assert _memory.machine_memory() == 256e9
