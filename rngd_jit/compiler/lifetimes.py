"""When each buffer needs its memory."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from rngd_jit.isa.instructions import Instruction
from rngd_jit.isa.memory import Buffer
from rngd_jit.isa.program import Trace


class Lifetime(NamedTuple):
    """A buffer is live from the instruction at position `first` to the one at `last`, both included."""

    buffer: Buffer
    first: int
    last: int

    def size(self, alignment: int) -> int:
        return self.buffer.nbytes + -self.buffer.nbytes % alignment


def lifetimes(trace: Trace, order: Sequence[Instruction]) -> list[Lifetime]:
    """From first use to last, sorted by first use. Arguments live throughout, and results to the end.

    A probe is no use: the machine copies each write as it happens, so probing changes no address or cycle.
    """
    spans: dict[Buffer, tuple[int, int]] = {}
    for buffer, position in _uses(trace, order):
        first, last = spans.get(buffer, (position, position))
        spans[buffer] = min(first, position), max(last, position)
    lives = (Lifetime(buffer, *span) for buffer, span in spans.items())
    return sorted(lives, key=lambda life: (life.first, life.buffer.number))


def _uses(trace: Trace, order: Sequence[Instruction]) -> Iterator[tuple[Buffer, int]]:
    end = len(order) - 1
    for parameter in trace.parameters:
        yield parameter.view.buffer, 0
        yield parameter.view.buffer, end
    for position, instruction in enumerate(order):
        for buffer in instruction.buffers:
            yield buffer, position
    for result in trace.results:
        yield result.buffer, end


def sweep(lives: Sequence[Lifetime]) -> Iterator[tuple[Lifetime, bool]]:
    """Each lifetime as it begins (True) and ends (False), in time order."""
    events = [(life.first, False, at) for at, life in enumerate(lives)]
    events += [(life.last, True, at) for at, life in enumerate(lives)]
    for _, ends, at in sorted(events):
        yield lives[at], not ends


def peak(lives: Sequence[Lifetime], alignment: int) -> tuple[int, int]:
    """The most bytes that are live at once, and the first position at which they are."""
    most = position = held = 0
    for life, begins in sweep(lives):
        held += life.size(alignment) if begins else -life.size(alignment)
        if held > most:
            most, position = held, life.first
    return most, position
