"""The instructions."""

from __future__ import annotations

from typing import Literal, TypeVar

import attrs

from rngd_jit.errors import Location
from rngd_jit.isa.memory import Buffer, Memory, View
from rngd_jit.isa.stages import Contract, Stage, Switch
from rngd_jit.isa.vector import InterSliceReduce, Number, StashWrite, operands_of
from rngd_jit.mapping import Nest, live_mask

Queue = Literal["main", "sub", "dma"]
S = TypeVar("S")


@attrs.frozen(eq=False, kw_only=True)
class Instruction:
    """What every instruction has. On its own it is the sync that ends a kernel."""

    number: int
    """Its place in source order."""
    location: Location
    regions: tuple[str, ...] = ()
    """The names of the `ctx.span`s around it, outermost first."""
    queue: Queue

    @property
    def kind(self) -> str:
        return "sync"

    @property
    def file(self) -> str:
        return self.location.file

    @property
    def line(self) -> int:
        return self.location.line

    @property
    def reads(self) -> tuple[View, ...]:
        return ()

    @property
    def writes(self) -> tuple[View, ...]:
        return ()

    @property
    def buffers(self) -> tuple[Buffer, ...]:
        """Every buffer that must be allocated while it runs."""
        return tuple(dict.fromkeys(view.buffer for view in self.reads + self.writes))

    @property
    def slices(self) -> int:
        """A bit for each slice that takes part. None does in a move from HBM to HBM."""
        mask = 0
        for view in self.reads + self.writes:
            if view.buffer.memory is Memory.DM:
                mask |= view.units
        return mask


@attrs.frozen(eq=False)
class Index:
    """The index of a gather or scatter: a value `v` picks row `v / scale`, rows being `stride` apart."""

    view: View
    rows: int
    stride: int
    scale: int


@attrs.frozen(eq=False, kw_only=True)
class Transfer(Instruction):
    """A move by DMA, or a parallel copy on Sub.

    `nest` is `walk(target.remote, source.remote)`, or `spread(source.remote, target.remote)` if
    `source_drives`; the index, if any, is a second buffer in it. So level 0 runs over the driving side's
    slices (or chips) and level 1 over its elements. The indexed side's view covers one row.
    """

    source: View
    target: View
    nest: Nest
    source_drives: bool
    run: int
    """The elements that lie together on both sides, with the padding that travels along."""
    run_loops: int
    """How many of the nest's innermost loops one run covers."""
    index: Index | None = None
    table: View | None = None
    """All rows of the indexed side."""
    pcie: bool = False

    @property
    def kind(self) -> str:
        from_hbm, to_hbm = (view.buffer.memory is Memory.HBM for view in (self.source, self.target))
        if self.index:
            return "gather" if from_hbm else "scatter"
        return "copy" if from_hbm == to_hbm else "load" if from_hbm else "store"

    @property
    def reads(self) -> tuple[View, ...]:
        source = self.table if self.table and not self.source_drives else self.source
        return (source, self.index.view) if self.index else (source,)

    @property
    def writes(self) -> tuple[View, ...]:
        return (self.table if self.table and self.source_drives else self.target,)


@attrs.frozen(eq=False, kw_only=True)
class Memset(Instruction):
    target: View
    value: Number

    @property
    def kind(self) -> str:
        return "memset"

    @property
    def writes(self) -> tuple[View, ...]:
        return (self.target,)


@attrs.frozen(eq=False, kw_only=True)
class Pass(Instruction):
    """One trip through the Tensor Unit: a `Fetch`, other stages in the hardware's order, and a `Write`."""

    sources: tuple[View, ...]
    stages: tuple[Stage, ...]
    target: View

    def stage(self, kind: type[S]) -> S | None:
        """The first stage of a kind."""
        return next((stage for stage in self.stages if isinstance(stage, kind)), None)

    @property
    def kind(self) -> str:
        return {Memory.TRF: "to_trf", Memory.VRF: "to_vrf"}.get(self.target.buffer.memory, "pass")

    @property
    def operands(self) -> tuple[View, ...]:
        """What it reads from the register files."""
        weights = (stage.weights for stage in self.stages if isinstance(stage, Contract))
        return *weights, *(operand for operand in operands_of(self.stages) if isinstance(operand, View))

    @property
    def reads(self) -> tuple[View, ...]:
        return self.sources + self.operands

    @property
    def writes(self) -> tuple[View, ...]:
        return (self.target,)

    @property
    def buffers(self) -> tuple[Buffer, ...]:
        stash = self.stage(StashWrite)
        return super().buffers + ((stash.buffer,) if stash else ())

    @property
    def slices(self) -> int:
        mask = self.sources[0].units | self.target.units
        for stage in self.stages:
            if isinstance(stage, Switch | InterSliceReduce):
                mask |= live_mask(stage.space.terms) << self.target.shift
        return mask
