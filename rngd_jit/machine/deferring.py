"""Puts off loads until their data is needed, and finds those that need not be made at all.

A card loads long before, to hide the wait. The host would only have to fetch the data a second time.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Container, Sequence

from rngd_jit.isa.instructions import Instruction, Pass, Transfer
from rngd_jit.isa.memory import SLICE_STRIDE, Buffer, Memory
from rngd_jit.isa.vector import InterSliceReduce


def deferred(
    work: Sequence[Instruction],
    arguments: Container[Buffer],
    remote_reads: Callable[[Instruction], list[Buffer]],
) -> tuple[list[list[Instruction]], set[Buffer]]:
    """The work in an order that gives the same values, and the DM buffers that it relays.

    The work is in groups: an instruction, after all that was put off until it.

    A load of what nothing writes goes just before its first reader. If that is its only one, and only fills a
    register file, the two go on together. The buffer between them is then relayed: it is live between those
    two alone, but at a time when its address may be another's.
    """
    users: defaultdict[Buffer, list[Instruction]] = defaultdict(list)
    for instruction in work:
        for buffer in instruction.buffers:
            users[buffer].append(instruction)
    written = {view.buffer for instruction in work for view in instruction.writes}

    def reader_of(instruction: Instruction) -> Instruction | None:
        """The next to use the buffer that this one makes, if it does so slice by slice."""
        target = instruction.writes[0].buffer
        first, *others = users[target][:2]
        return (
            others[0] if first is instruction and others and target not in remote_reads(others[0]) else None
        )

    before: defaultdict[Instruction, list[Instruction]] = defaultdict(list)
    relayed: set[Buffer] = set()
    for load in work:
        if load.kind != "load" or load.reads[0].buffer in written or not (reader := reader_of(load)):
            continue
        target = load.writes[0].buffer
        if (
            len(users[target]) == 2
            and target not in arguments
            and _fills_a_register_file(reader)
            and not remote_reads(reader)
            and (last := reader_of(reader))
        ):
            relayed.add(target)
            before[last] += load, reader
        else:
            before[reader].append(load)
    moved = {each for earlier in before.values() for each in earlier}
    return [[*before.get(each, ()), each] for each in work if each not in moved], relayed


def even_pitch(load: Transfer) -> int:
    """If a load gives the first slices each a whole buffer from one run, the bytes between the runs, or 0."""
    target, bits = load.target, load.target.dtype.bits
    slices, cells = (load.nest.within(level).merged().loops for level in (0, 1))
    if load.varies or load.parts or load.nest.bounds or load.source_drives or target.shift or target.offset:
        return 0
    if [(loop.trips * bits, loop.step, loop.stride) for loop in cells] != [(8 * target.buffer.nbytes, 1, 1)]:
        return 0
    if [loop.step for loop in slices] != [SLICE_STRIDE] or (slices[0].stride | load.source.offset) * bits % 8:
        return 0
    return slices[0].stride * bits // 8


def _fills_a_register_file(instruction: Instruction) -> bool:
    """From one tensor and nothing else."""
    return (
        isinstance(instruction, Pass)
        and instruction.target.buffer.memory in (Memory.TRF, Memory.VRF)
        and len(instruction.buffers) == 2
        and instruction.stage(InterSliceReduce) is None
    )
