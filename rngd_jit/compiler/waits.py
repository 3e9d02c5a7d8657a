"""What each placed instruction waits for: the data that it touches, and the memory that it takes over."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence
from operator import attrgetter
from typing import NamedTuple

from rngd_jit.compiler.dependencies import Graph
from rngd_jit.isa.control import blocks
from rngd_jit.isa.instructions import Instruction
from rngd_jit.isa.memory import Buffer, Memory


class _Tenancy(NamedTuple):
    start: int
    end: int
    buffer: Buffer


def _move_in(tenancies: list[_Tenancy], new: _Tenancy) -> list[Buffer]:
    """Records who last held each address, in address order, and gives the buffers that `new` displaces."""
    low = bisect_right(tenancies, new.start, key=attrgetter("end"))
    high = bisect_left(tenancies, new.end, key=attrgetter("start"))
    old = tenancies[low:high]
    below = [tenancy._replace(end=new.start) for tenancy in old[:1] if tenancy.start < new.start]
    above = [tenancy._replace(start=new.end) for tenancy in old[-1:] if tenancy.end > new.end]
    tenancies[low:high] = [*below, new, *above]
    return [tenancy.buffer for tenancy in old]


def waits(
    order: Sequence[Instruction], graph: Graph, addresses: dict[Buffer, int]
) -> tuple[tuple[int, ...], ...]:
    """`Program.after`. Queues issue in order, so when memory changes hands it is enough that the new buffer's
    first user in each queue waits for the old one's last user in each. A barrier follows all of its block.
    """
    positions = {instruction.number: position for position, instruction in enumerate(order)}
    after: list[tuple[int, ...]] = []
    for block in blocks(order):
        inside = list(_within(order[block.first : block.last], positions, graph, addresses))
        awaited = {position for earlier in inside for position in earlier}
        after += [*inside, tuple(at for at in range(block.first, block.last) if at not in awaited)]
    return tuple(after)


def _within(
    block: Sequence[Instruction], positions: dict[int, int], graph: Graph, addresses: dict[Buffer, int]
) -> Iterator[tuple[int, ...]]:
    tenancies: defaultdict[Memory, list[_Tenancy]] = defaultdict(list)
    last_users: dict[Buffer, dict[str, int]] = {}
    vacated_by: dict[Buffer, set[int]] = {}
    for instruction in block:
        earlier = {positions[number] for number in graph[instruction.number]}
        for buffer in instruction.buffers:
            if buffer not in addresses:
                continue
            if buffer not in last_users:
                tenancy = _Tenancy(addresses[buffer], addresses[buffer] + buffer.nbytes, buffer)
                displaced = _move_in(tenancies[buffer.memory], tenancy)
                vacated_by[buffer] = {user for old in displaced for user in last_users[old].values()}
                last_users[buffer] = {}
            users = last_users[buffer]
            if instruction.queue not in users and earlier.isdisjoint(users.values()):
                earlier |= vacated_by[buffer]
            users[instruction.queue] = positions[instruction.number]
        yield tuple(sorted(earlier))
