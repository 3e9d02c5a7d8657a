"""Tensors that stay in a device's DM between launches.

As on the card, they are placed from the top of each slice downwards, and a kernel's own tensors must fit
below the lowest of them.
"""

from __future__ import annotations

import weakref
from collections.abc import Callable, Sequence

import numpy as np

from rngd_jit.chip import DM_BYTES
from rngd_jit.compiler.capacity import MOST_LISTED
from rngd_jit.errors import ArgumentError, CapacityError, warn
from rngd_jit.forking import Lock
from rngd_jit.isa.memory import Buffer, View
from rngd_jit.language.space import Space
from rngd_jit.mapping import Mapping
from rngd_jit.runtime.arrays import Held, Storage
from rngd_jit.runtime.compiled import Compiled

_Addresses = dict[Buffer, int]
_FREEING = "Free a DmArray that is no longer needed, the lowest first, or use smaller tiles."


class Dm:
    """Keeps account of where one device's `DmArray`s lie."""

    def __init__(self) -> None:
        self._addresses: _Addresses = {}
        self._lock = Lock()  # reentrant, since the collector may free an array at any moment

    def take(self, buffer: Buffer) -> Callable[[], object]:
        """Places a buffer, and gives what frees it."""
        with self._lock:
            self._addresses[buffer] = _highest_gap(self._addresses.copy(), buffer)
        return lambda: self._addresses.pop(buffer)

    def admit(self, compiled: Compiled, staged: Sequence[Buffer]) -> None:
        """Refuses a kernel that has no room. `staged` are its DM parameters that were given host arrays."""
        addresses = self._addresses.copy()
        if not addresses:
            return  # the compiler has made room for the parameters
        for buffer in staged:
            addresses[buffer] = _highest_gap(addresses, buffer)
        if compiled.dm_bytes <= (room := min(addresses.values())):
            return
        name, left = compiled.signature.name, f"this device's resident tensors leave {room:,} B below them"
        if compiled.least_dm_bytes > room:
            problem = f"DM is too small: {name} needs {compiled.least_dm_bytes:,} B a slice, and {left}"
            raise _refusal(problem, addresses)
        warn(
            f"{name} is scheduled to hold {compiled.dm_bytes:,} B of DM a slice, and {left}. It runs here, "
            f"since another order needs only {compiled.least_dm_bytes:,} B, but a card may refuse the "
            f"launch. {_FREEING}"
        )


def _highest_gap(addresses: _Addresses, buffer: Buffer) -> int:
    top = DM_BYTES
    for other in sorted(addresses, key=addresses.__getitem__, reverse=True):
        if addresses[other] + other.nbytes + buffer.nbytes <= top:
            break
        top = addresses[other]
    if top < buffer.nbytes:
        free = DM_BYTES - sum(other.nbytes for other in addresses)
        problem = "too small" if free < buffer.nbytes else "too fragmented"
        needs = f"{buffer.label} needs {buffer.nbytes:,} B a slice in one piece"
        raise _refusal(f"DM is {problem}: {needs}, and {free:,} B are free", addresses)
    return top - buffer.nbytes


def _refusal(problem: str, addresses: _Addresses) -> CapacityError:
    rows = [
        f"  {each.nbytes:>9,} B  at {addresses[each]:,}: {each.label}, from {each.location}"
        for each in sorted(addresses, key=addresses.__getitem__)[:MOST_LISTED]
    ]
    if len(addresses) > len(rows):
        rows.append(f"  and {len(addresses) - len(rows):,} more")
    if not rows:
        return CapacityError(f"{problem}; spread it over more slices")
    return CapacityError("\n".join([f"{problem}:", *rows, _FREEING]))


class DmArray(Held):
    """A tensor that stays in a device's DM, from `Device.alloc_dm`. Kernels write it and read it.

    `numpy()` is for looking: on a card the host cannot reach DM.
    """

    _UNDEFINED = "no kernel has written defined values to them"

    def __init__(self, dm: Dm, view: View, where: Space, check: bool) -> None:
        from rngd_jit import machine  # numba is slow to import, and an estimate has no need of it

        self._view, self._space = view, where
        self._release = weakref.finalize(self, dm.take(view.buffer))
        data = machine.poisoned(machine.allocate(where.mapping.size * view.buffer.nbytes), machine.POISON)
        self._held: Storage | None = Storage(
            dm, view.buffer, data, np.full_like(data, 0xFF) if check else None
        )

    @property
    def _storage(self) -> Storage:  # type: ignore[override]
        if self._held is None:
            raise ArgumentError(
                f"the DmArray from {self._view.buffer.location} has been freed; make another with alloc_dm"
            )
        return self._held

    @property
    def chip(self) -> Mapping:
        """Which cells each chip holds."""
        return self._space.chip

    @property
    def cluster(self) -> Mapping:
        """Which cells each cluster of a chip holds."""
        return self._space.cluster

    @property
    def slice(self) -> Mapping:
        """Which cells each slice of a cluster holds."""
        return self._space.slice

    def free(self) -> None:
        """Gives its DM back now. That also happens once nothing refers to it."""
        self._held = None
        self._release()

    def __repr__(self) -> str:
        return f"<DmArray {self.dtype}, {self.element!r}, {self._space}{', freed' * (self._held is None)}>"
