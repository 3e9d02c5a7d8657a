"""The compile cache, damaged as a crash or a full disk leaves it."""

import errno

import pytest
from numba.core.caching import IndexDataCacheFile

from rngd_jit.machine import cpu, jit


def successor(n):
    return n + 1


@pytest.fixture
def load(tmp_path, monkeypatch):
    """Gets the engine as a new process would, and says whether it came from the cache."""
    monkeypatch.setattr("numba.config.CACHE_DIR", str(tmp_path))

    def load():
        monkeypatch.setattr(jit, "_compiled", {})
        engine = jit.compiled("successor", successor)
        assert engine.ctypes(41) == 42
        return bool(engine.cache_hits)

    return load


DAMAGE = {
    "emptied": lambda data: b"",
    "cut": lambda data: data[: len(data) // 2],
    "partly zeroed": lambda data: data[: len(data) // 4] + bytes(len(data) // 4) + data[len(data) // 2 :],
}


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize("pattern", ["*.nbi", "*.nbc", "sha256"])
def test_a_damaged_file_is_compiled_again_and_mended(load, tmp_path, pattern, damage):
    assert [load(), load()] == [False, True]
    (path,) = tmp_path.rglob(pattern)
    path.write_bytes(DAMAGE[damage](path.read_bytes()))
    assert [load(), load()] == [False, True]


@pytest.mark.parametrize("field", cpu.Cpu._fields)
def test_code_for_one_cpu_is_never_given_to_another(load, monkeypatch, field):
    ours, found = cpu.target(), []
    for target in (ours, ours._replace(**{field: "other"}), ours):
        monkeypatch.setattr(cpu, "target", lambda target=target: target)
        found.append(load())
    assert found == [False, False, True]


def test_a_full_disk_only_costs_the_cache(load, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(IndexDataCacheFile, "_open_for_write", full)
    assert [load(), load()] == [False, False]
