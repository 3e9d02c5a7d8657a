"""Writes a program's loops and branches out as the straight run of instructions that they come to."""

from __future__ import annotations

from bisect import bisect_left
from collections import ChainMap
from collections.abc import Iterable, Mapping, Sequence
from itertools import count
from typing import Any

import attrs

from rngd_jit.isa.control import End, For, If, Sync, blocks
from rngd_jit.isa.index import Expr, Int, decided, substituted
from rngd_jit.isa.instructions import Instruction
from rngd_jit.isa.memory import Buffer, View
from rngd_jit.isa.trace import Probe, Trace


class Unrolled:
    """Collects what blocks execute, with fixed views and with new buffers in each round.

    `instructions` is the trace's own order or a program's. Either way the new instructions are numbered in
    source order. `known` has the value of each scalar, and of each counter outside the blocks that are run.
    The scalars that are `kept` decide branches, but stay as they are in views and counts.
    """

    def __init__(
        self,
        trace: Trace,
        instructions: Sequence[Instruction],
        known: Mapping[Expr, int],
        kept: Iterable[Expr] = (),
    ) -> None:
        self._trace, self._old, self._known = trace, instructions, dict(known)
        self._values: Mapping[Expr, Any] = ChainMap[Expr, Any]({each: each for each in kept}, self._known)
        self.blocks = blocks(instructions)
        self._closers = {
            end.opened: at
            for at, block in enumerate(self.blocks)
            if isinstance(end := instructions[block.last], End)
        }
        self._probes: dict[int, list[Probe]] = {}
        lasts = [block.last for block in self.blocks]
        for probe in trace.probes:
            self._probes.setdefault(bisect_left(lasts, probe.position), []).append(probe)
        views = [*(p.view for p in trace.parameters), *(p.view for p in trace.probes), *trace.results]
        used = [*(view.buffer for view in views), *(b for each in instructions for b in each.buffers)]
        self._numbers = count(1 + max((buffer.number for buffer in used), default=0))
        self._renamed: dict[Buffer, Buffer] = {}
        self.instructions: list[Instruction] = []
        self.probes: list[Probe] = []
        self.originals: dict[Buffer, Buffer] = {}
        """For each round's own buffers, the one in the loop's body that it stands for."""

    def whole(self) -> Trace:
        self._run(0, len(self.blocks) - 1)
        sync = Sync(number=len(self.instructions), location=self._old[-1].location)
        self.instructions.append(sync)
        ordered = tuple(sorted(self.instructions, key=lambda each: each.number))
        return attrs.evolve(self._trace, instructions=ordered, probes=tuple(self.probes), requirements=())

    def rounds(self, head: int, rounds: range) -> None:
        """Runs some rounds of the loop that block `head` ends by opening."""
        loop = self._old[self.blocks[head].last]
        assert isinstance(loop, For)
        last = self._closers[loop]
        inside = self._old[self.blocks[head].last + 1 : self.blocks[last].last]
        held = set(loop.held)
        own = [b for b in dict.fromkeys(b for each in inside for b in each.buffers) if b not in held]
        for self._known[loop.counter] in rounds:
            for buffer in own:
                self._renamed[buffer] = attrs.evolve(buffer, number=next(self._numbers))
                self.originals[self._renamed[buffer]] = buffer
            self._run(head + 1, last)

    def _run(self, at: int, last: int) -> None:
        while at <= last:
            block = self.blocks[at]
            moved = len(self.instructions) - block.first
            self.instructions += [
                each.rebound(self._rebind, each.number + moved).counted(self._value)
                for each in self._old[block.first : block.last]
            ]
            self.probes += [
                attrs.evolve(probe, view=self._rebind(probe.view), position=probe.position + moved)
                for probe in self._probes.get(at, ())
            ]
            barrier = self._old[block.last]
            if isinstance(barrier, For):
                self.rounds(at, range(barrier.counter.trips))
                at = self._closers[barrier]
            elif isinstance(barrier, If) and not decided(barrier.condition, self._known):
                at = self._closers[barrier]
            at += 1

    def _value(self, number: Int) -> Int:
        return substituted(number, self._values)

    def _rebind(self, view: View) -> View:
        if not view.moves and view.buffer not in self._renamed:
            return view
        start, unit = self._value(view.start), self._value(view.first_unit)
        return View(
            self._renamed.get(view.buffer, view.buffer), view.dtype, view.space, view.element, start, unit
        )
