"""Dependencies down to tiles: a last resort, for a program that fits in no order that the vendor allows."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

import attrs

from rngd_jit.compiler.dependencies import Graph
from rngd_jit.isa.control import blocks
from rngd_jit.isa.instructions import Instruction
from rngd_jit.isa.memory import Buffer, View
from rngd_jit.isa.overlap import overlapping

WIDE = 64
"""A region that overlaps more than this many others, as a tensor does its tiles, is wide. Its accesses are
chained, reads too, and its tiles report to it. That keeps the graph linear in the size of the program."""


@attrs.define(eq=False)
class _Region:
    """Cells that some instructions touch as a whole, and those of them that later ones may have to follow."""

    view: View
    is_wide: bool = False
    watched: list[_Region] = attrs.Factory(list)
    """The overlapping regions, itself among them, whose accesses it looks up."""
    watchers: list[_Region] = attrs.Factory(list)
    """The wide ones that it must tell of its own."""
    writers: list[int] = attrs.Factory(list)
    readers: list[int] = attrs.Factory(list)
    reported: dict[bool, list[int]] = attrs.Factory(lambda: {False: [], True: []})
    """The reads (False) and writes (True) of its tiles that it has not yet followed."""

    def conflicts(self, writes: bool) -> list[int]:
        earlier = self.reported[True] + (self.reported[False] if writes else [])
        for region in self.watched:
            earlier += region.writers
            if writes or (region is self and self.is_wide):
                earlier += region.readers
        return earlier

    def record(self, number: int, writes: bool) -> None:
        self.reported[True] = []
        if writes:
            self.writers, self.readers, self.reported[False] = [number], [], []
        elif self.is_wide:
            self.readers = [number]
        else:
            self.readers.append(number)
        for watcher in self.watchers:
            watcher.reported[writes].append(number)


def tile_dependencies(instructions: Sequence[Instruction]) -> Graph:
    """Directly or through others, it orders every two instructions of a block that touch the same cells,
    unless both only read."""
    graph: Graph = []
    for block in blocks(instructions):
        inside = instructions[block.first : block.last]
        regions = _regions(inside)
        for instruction in inside:
            touched = [(regions[view], False) for view in instruction.reads if view in regions]
            touched += [(regions[view], True) for view in instruction.writes]
            earlier = {number for region, writes in touched for number in region.conflicts(writes)}
            graph.append(tuple(earlier))
            for region, writes in touched:
                region.record(instruction.number, writes)
        graph.append(())
    return graph


def _regions(instructions: Sequence[Instruction]) -> dict[View, _Region]:
    """The region of every view of a buffer that anything writes."""
    distinct: defaultdict[Buffer, dict[object, _Region]] = defaultdict(dict)
    written = {view.buffer for instruction in instructions for view in instruction.writes}
    regions = {}
    for view in (v for i in instructions for v in i.reads + i.writes if v.buffer in written):
        key = view.space.terms, view.first_unit, view.element.terms, view.start
        if key not in distinct[view.buffer]:
            distinct[view.buffer][key] = _Region(view)
        regions[view] = distinct[view.buffer][key]
    for known in distinct.values():
        members = list(known.values())
        neighbours = overlapping([region.view for region in members])
        for region, others in zip(members, neighbours, strict=True):
            region.is_wide = len(others) > WIDE
        for region, others in zip(members, neighbours, strict=True):
            region.watched = [members[at] for at in others if members[at].is_wide or not region.is_wide]
            region.watchers = [other for other in region.watched if other.is_wide and not region.is_wide]
    return regions
