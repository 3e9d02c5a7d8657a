"""Which instructions must keep their source order: those that touch the same tensor, unless both only read.

As in the vendor's compiler, a write to one tile makes a new version of the whole tensor.
"""

from __future__ import annotations

from collections.abc import Sequence

from rngd_jit.isa.control import Barrier
from rngd_jit.isa.instructions import Instruction
from rngd_jit.isa.memory import Buffer

Graph = list[tuple[int, ...]]
"""For each instruction, by its number, the earlier ones of its block that it depends on."""


def dependencies(instructions: Sequence[Instruction]) -> Graph:
    graph: Graph = []
    writers: dict[Buffer, int] = {}
    readers: dict[Buffer, list[int]] = {}
    for instruction in instructions:
        if isinstance(instruction, Barrier):
            writers, readers = {}, {}
        earlier = {writers[buffer] for buffer in instruction.buffers if buffer in writers}
        for view in instruction.reads:
            readers.setdefault(view.buffer, []).append(instruction.number)
        for view in instruction.writes:
            earlier.update(readers.pop(view.buffer, ()))
            writers[view.buffer] = instruction.number
        earlier.discard(instruction.number)
        graph.append(tuple(earlier))
    return graph
