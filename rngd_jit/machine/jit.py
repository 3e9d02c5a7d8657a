"""Compiles the interpreter's engines, each on first use, and keeps the machine code between runs.

Engines are C functions that call each other by address. So none is compiled again for its callers, and a
kernel pays only for the engines that it uses.
"""

from __future__ import annotations

import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

import numba
from numba.extending import register_jitable

from rngd_jit.forking import at_fork
from rngd_jit.machine import cache

F = TypeVar("F", bound=Callable[..., Any])

_lock = threading.Lock()
_compiled: dict[str, Any] = {}
# A child could never finish what another thread was compiling, nor take numba's own locks from it.
at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release)


def helper(function: F) -> F:
    """Marks a function that engines call, and into which it is compiled."""
    register_jitable(error_model="numpy", forceinline=True, _nrt=False)(function)
    return function


def compiled(name: str, function: Callable[..., Any]) -> Any:
    """`function`, whose arguments and result are all int64, as a C function with `.address` and `.ctypes`.

    `name` must tell it from every other engine and variant: it names the folder in the cache.
    """
    with _lock:
        if name not in _compiled:
            function.__qualname__ = name
            if folder := cache.opened(name):
                with suppress(OSError):  # a full disk, or another process that has cleared the folder
                    _compiled[name] = _build(function, folder)
                    if not _compiled[name].cache_hits:
                        cache.seal(folder)
            if name not in _compiled:
                _compiled[name] = _build(function, None)
        return _compiled[name]


def _build(function: Callable[..., Any], folder: Path | None) -> Any:
    signature = numba.int64(*[numba.int64] * function.__code__.co_argcount)
    build = numba.cfunc(signature, cache=folder is not None, error_model="numpy", _nrt=False)
    theirs, numba.config.CACHE_DIR = numba.config.CACHE_DIR, str(folder or "")
    try:
        return build(function)
    finally:
        numba.config.CACHE_DIR = theirs
