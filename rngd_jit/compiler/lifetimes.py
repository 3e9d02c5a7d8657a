"""When each buffer needs its memory."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from rngd_jit.isa.instructions import Instruction
from rngd_jit.isa.memory import Buffer, Memory
from rngd_jit.isa.trace import Trace


class Lifetime(NamedTuple):
    """A buffer is live from the instruction at position `first` to the one at `last`, both included."""

    buffer: Buffer
    first: int
    last: int

    def size(self, alignment: int) -> int:
        return self.buffer.nbytes + -self.buffer.nbytes % alignment


def lifetimes(trace: Trace, order: Sequence[Instruction]) -> list[Lifetime]:
    """From first use to last, sorted by first use. Arguments live throughout, and results to the end.
    One in DM starts at -1, since no instruction takes that memory.

    A probe is no use: the machine copies each write as it happens, so probing changes no address or cycle.
    """
    given = (parameter.view.buffer for parameter in trace.parameters)
    firsts = {buffer: 0 if buffer.memory is Memory.HBM else -1 for buffer in given}
    lasts: dict[Buffer, int] = {}
    for position, instruction in enumerate(order):
        for buffer in instruction.buffers:
            firsts.setdefault(buffer, position)
            lasts[buffer] = position
    for view in (*(parameter.view for parameter in trace.parameters), *trace.results):
        lasts[view.buffer] = len(order) - 1
    lives = (Lifetime(buffer, firsts.get(buffer, last), last) for buffer, last in lasts.items())
    return sorted(lives, key=lambda life: (life.first, life.buffer.number))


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
