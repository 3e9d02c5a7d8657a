"""What keeps a forked child from waiting for a thread that only its parent has."""

from __future__ import annotations

import os
import threading
import weakref
from collections.abc import Callable
from contextlib import nullcontext
from functools import cached_property
from typing import Any, TypeVar

T = TypeVar("T")


def at_fork(**handlers: Callable[[], object]) -> None:
    """`os.register_at_fork`, where the system can fork."""
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(**handlers)


class lazy(cached_property[T]):
    """Without the lock that Python 3.11 shares between all instances. Two threads may both do the work."""

    def __init__(self, function: Callable[[Any], T]) -> None:
        super().__init__(function)
        self.lock = nullcontext()


class Lock:
    """A reentrant lock that a forked child finds free."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        _locks.add(self)

    def __enter__(self) -> None:
        self._lock.acquire()
        self._holder = self._lock

    def __exit__(self, *_: object) -> None:
        self._holder.release()


_locks: weakref.WeakSet[Lock] = weakref.WeakSet()


def _free_all() -> None:
    for lock in _locks:
        lock._lock = threading.RLock()


at_fork(after_in_child=_free_all)
