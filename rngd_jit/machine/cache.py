"""Where compiled engines are kept between runs. Damaged machine code would crash, so each has a checksum."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path

import numba
import platformdirs

from rngd_jit.machine import cpu

_SEAL, _FILES = "sha256", "*.nb[ic]"


def _digest(paths: Iterable[Path]) -> bytes:
    return hashlib.sha256(b"".join(path.read_bytes() for path in sorted(paths))).hexdigest().encode()


@cache
def _version() -> str:
    """Of the jitted sources, since numba misses edits to other files."""
    here = Path(__file__).parent
    return _digest([here / "jit.py", here / "records.py", *here.glob("engines/*.py")])[:16].decode()


def _cpu_folder(target: cpu.Cpu) -> str:
    """Computers may share a home, and code for one CPU can crash on another."""
    return f"{target.name}-{hashlib.sha256(repr(target).encode()).hexdigest()[:16]}"


def opened(engine: str) -> Path | None:
    """An engine's folder, which is either empty or as it was sealed. None if it cannot be written."""
    root = Path(numba.config.CACHE_DIR or platformdirs.user_cache_dir()) / "rngd-jit"
    folder = root / _version() / _cpu_folder(cpu.target()) / engine
    with suppress(OSError):
        if (folder / _SEAL).read_bytes() == _digest(folder.rglob(_FILES)):
            return folder if os.access(folder, os.W_OK) else None
    with suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
        for path in folder.rglob(_FILES):
            path.unlink()
        return folder if os.access(folder, os.W_OK) else None
    return None


def seal(folder: Path) -> None:
    """Vouches for what numba has just written."""
    (folder / _SEAL).write_bytes(_digest(folder.rglob(_FILES)))
