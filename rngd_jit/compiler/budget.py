"""The scheduler's account of one memory, which lets it start work early and yet never paint itself in."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from rngd_jit.compiler.lifetimes import Lifetime
from rngd_jit.isa.memory import Buffer


class Budget:
    """Work may overtake the baseline order only if the rest of that order still fits afterwards.

    So the baseline's next instruction can always go once everything before it has ended.
    """

    def __init__(self, lives: Sequence[Lifetime], positions: int, capacity: int, alignment: int) -> None:
        self._capacity = capacity
        self._lives = {life.buffer: life for life in lives}
        self._sizes = {life.buffer: life.size(alignment) for life in lives}
        changes = [0] * (positions + 1)
        for life in lives:
            changes[life.first] += self._sizes[life.buffer]
            changes[life.last + 1] -= self._sizes[life.buffer]
        self._planned = np.cumsum(changes)
        """What would be live at each position of the baseline, if it were followed from now on."""
        self._changes: list[tuple[int, int]] = []
        """Bytes to add to the plan before some position. Most are in the past by the time that it is read."""
        self._held = 0
        """What instructions that have begun are holding at this moment."""
        self._spare = capacity - int(self._planned.max())

    def allows(self, buffers: Sequence[Buffer], frontier: int) -> bool:
        """Whether new buffers may be taken now, when the baseline has been done up to `frontier`."""
        size = sum(map(self._sizes.__getitem__, buffers))
        if self._held + size <= self._spare:
            return True
        if self._held + size > self._capacity:
            return False
        for stop, change in self._changes:
            if stop > frontier:
                self._planned[frontier:stop] += change
        self._changes.clear()
        due = max(self._lives[buffer].first for buffer in buffers)
        return due <= frontier or bool(self._planned[frontier:due].max() + size <= self._capacity)

    def take(self, buffer: Buffer) -> None:
        self._held += self._sizes[buffer]
        self._changes.append((self._lives[buffer].first, self._sizes[buffer]))

    def retire(self, buffer: Buffer) -> None:
        """Its last user has begun."""
        self._changes.append((self._lives[buffer].last + 1, -self._sizes[buffer]))

    def release(self, buffer: Buffer) -> None:
        """Its last user has ended."""
        self._held -= self._sizes[buffer]
