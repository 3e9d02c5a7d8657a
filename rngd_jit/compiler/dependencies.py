"""What each instruction waits for: the data that it touches, and the memory that it takes over."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from typing import NamedTuple

import attrs

from rngd_jit.isa.instructions import Instruction
from rngd_jit.isa.memory import Buffer, Memory
from rngd_jit.isa.program import Trace


@attrs.define
class _Users:
    """A buffer's last writer and its readers since. Every earlier user comes before one of these."""

    writer: tuple[int, ...] = ()
    readers: list[int] = attrs.Factory(list)

    @property
    def latest(self) -> Sequence[int]:
        return self.readers or self.writer


class _Tenancy(NamedTuple):
    start: int
    end: int
    buffer: Buffer


def _move_in(tenancies: list[_Tenancy], new: _Tenancy) -> list[Buffer]:
    """Records who last held each address, in address order, and gives the buffers that `new` displaces."""
    low = bisect_right(tenancies, new.start, key=lambda tenancy: tenancy.end)
    high = bisect_left(tenancies, new.end, key=lambda tenancy: tenancy.start)
    old = tenancies[low:high]
    below = [tenancy._replace(end=new.start) for tenancy in old[:1] if tenancy.start < new.start]
    above = [tenancy._replace(start=new.end) for tenancy in old[-1:] if tenancy.end > new.end]
    tenancies[low:high] = [*below, new, *above]
    return [tenancy.buffer for tenancy in old]


def waits(
    trace: Trace, order: Sequence[Instruction], addresses: dict[Buffer, int]
) -> tuple[tuple[int, ...], ...]:
    """`Program.after`. Directly or through others, it orders every two instructions that touch one buffer,
    unless both only read it, or that touch two buffers at one address. The final sync follows them all.
    """
    users = {parameter.view.buffer: _Users() for parameter in trace.parameters}
    tenancies: dict[Memory, list[_Tenancy]] = {memory: [] for memory in Memory}
    after: list[tuple[int, ...]] = []
    for position, instruction in enumerate(order[:-1]):
        earlier: set[int] = set()
        only_read = {view.buffer for view in instruction.reads} - {view.buffer for view in instruction.writes}
        for buffer in instruction.buffers:
            if buffer in users and buffer in only_read:
                earlier.update(users[buffer].writer)
                users[buffer].readers.append(position)
                continue
            if buffer in users:
                earlier.update(users[buffer].latest)
            elif buffer in addresses:
                tenancy = _Tenancy(addresses[buffer], addresses[buffer] + buffer.nbytes, buffer)
                for displaced in _move_in(tenancies[buffer.memory], tenancy):
                    earlier.update(users[displaced].latest)
            # A first use counts as a write even if it only reads: the memory changes hands there.
            users[buffer] = _Users(writer=(position,))
        after.append(tuple(sorted(earlier)))
    awaited = {position for earlier_ones in after for position in earlier_ones}
    return (*after, tuple(position for position in range(len(after)) if position not in awaited))
