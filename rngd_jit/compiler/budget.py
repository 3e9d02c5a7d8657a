"""The scheduler's account of one memory, which lets it start work early and yet never paint itself in."""

from __future__ import annotations

import heapq
from collections.abc import Sequence

import numpy as np

from rngd_jit import chip
from rngd_jit.compiler.lifetimes import Lifetime
from rngd_jit.isa.memory import Buffer

_MOST_TAKEN = 2 + chip.VRF_OPERANDS
"""The buffers of one memory that an instruction can be the first to use."""


class Budget:
    """Work may overtake the baseline order only if the rest of that order still fits afterwards.

    So the baseline's next instruction can always go once everything before it has ended.
    """

    def __init__(self, lives: Sequence[Lifetime], positions: int, capacity: int, alignment: int) -> None:
        self._capacity = capacity
        self._lives = {life.buffer: life for life in lives}
        self._sizes = {life.buffer: life.size(alignment) for life in lives}
        changes = np.zeros(positions + 1, np.int64)
        for life in lives:
            changes[life.first] += self._sizes[life.buffer]
            changes[life.last + 1] -= self._sizes[life.buffer]
        self._planned = np.cumsum(changes)
        """What would be live at each position of the baseline, if it were followed from now on."""
        self._held = 0
        """What instructions that have begun are holding at this moment."""
        self._spare = (
            capacity - int(self._planned.max()) - sum(heapq.nlargest(_MOST_TAKEN, self._sizes.values()))
        )

    @property
    def is_roomy(self) -> bool:
        """Whether it is sure to allow any one instruction's buffers. That is much quicker than to ask."""
        return self._held <= self._spare

    def allows(self, buffers: Sequence[Buffer], frontier: int) -> bool:
        """Whether new buffers may be taken now, when the baseline has been done up to `frontier`."""
        size = sum(self._sizes[buffer] for buffer in buffers)
        if self._held + size > self._capacity:
            return False
        due = max(self._lives[buffer].first for buffer in buffers)
        return due <= frontier or bool(self._planned[frontier:due].max() + size <= self._capacity)

    def take(self, buffer: Buffer, frontier: int) -> None:
        self._held += self._sizes[buffer]
        self._planned[frontier : self._lives[buffer].first] += self._sizes[buffer]

    def retire(self, buffer: Buffer, frontier: int) -> None:
        """Its last user has begun."""
        self._planned[frontier : self._lives[buffer].last + 1] -= self._sizes[buffer]

    def release(self, buffer: Buffer) -> None:
        """Its last user has ended."""
        self._held -= self._sizes[buffer]
