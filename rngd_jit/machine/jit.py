"""Compiles the interpreter's engines, each on first use, and keeps the machine code between runs.

Engines are C functions that call each other by address. So none is compiled again for its callers, and a
kernel pays only for the engines that it uses.
"""

from __future__ import annotations

import hashlib
import os
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import numba
import platformdirs
from numba.extending import register_jitable

F = TypeVar("F", bound=Callable[..., Any])

_lock = threading.Lock()
_compiled: dict[str, Any] = {}


def helper(function: F) -> F:
    """Marks a function that engines call, and into which it is compiled."""
    register_jitable(error_model="numpy", forceinline=True, _nrt=False)(function)
    return function


def compiled(name: str, function: Callable[..., Any]) -> Any:
    """`function`, whose arguments and result are all int64, as a C function with `.address` and `.ctypes`.

    `name` must tell it from every other engine and variant: it names the file in the cache.
    """
    with _lock:
        if name not in _compiled:
            function.__qualname__ = name
            signature = numba.int64(*[numba.int64] * function.__code__.co_argcount)
            folder = _cache_folder()
            build = numba.cfunc(signature, cache=folder is not None, error_model="numpy", _nrt=False)
            theirs, numba.config.CACHE_DIR = numba.config.CACHE_DIR, str(folder or "")
            try:
                _compiled[name] = build(function)
            finally:
                numba.config.CACHE_DIR = theirs
        return _compiled[name]


@cache
def _cache_folder() -> Path | None:
    """A folder named by the jitted sources, since numba misses edits to other files. None if unwritable."""
    here = Path(__file__).parent
    sources = [here / "jit.py", here / "records.py", *sorted(here.glob("engines/*.py"))]
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()[:16]
    folder = Path(numba.config.CACHE_DIR or platformdirs.user_cache_dir()) / "rngd-jit" / digest
    with suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
    return folder if os.access(folder, os.W_OK) else None
