"""The instructions."""

from __future__ import annotations

import enum
from collections.abc import Callable
from typing import Any, Literal, Self, TypeVar

import attrs

from rngd_jit.errors import Location
from rngd_jit.isa.index import Expr, Int
from rngd_jit.isa.memory import NETWORKED, Buffer, Memory, View
from rngd_jit.isa.stages import Contract, Stage, Switch
from rngd_jit.isa.vector import Apply, InterSliceReduce, Number, Slot, StashWrite, operands_of
from rngd_jit.mapping import Bound, Nest
from rngd_jit.origin import Stack

Queue = Literal["main", "sub", "dma", "core"]
Rebind = Callable[[View], View]
Parts = tuple[tuple[View, View], ...]
"""A source and a target for each chip or cluster. They differ only in where they start."""
S = TypeVar("S")

_set = object.__setattr__


@attrs.frozen(eq=False, kw_only=True)
class Instruction:
    """What every instruction has."""

    number: int
    """Its place in source order."""
    location: Location
    stack: Stack = ()
    """The author's calls that issued it. The first is at `location`."""
    regions: tuple[str, ...] = ()
    """The names of the `ctx.span`s around it, outermost first."""
    queue: Queue
    needs: tuple[View, ...] = ()
    """The tables, bitmaps and runtime scalars that steer it."""

    reads: tuple[View, ...] = attrs.field(init=False, repr=False)
    writes: tuple[View, ...] = attrs.field(init=False, repr=False)
    buffers: tuple[Buffer, ...] = attrs.field(init=False, repr=False)
    """Every buffer that must be allocated while it runs."""

    def __attrs_post_init__(self) -> None:
        reads, writes, others = self._touches()
        _set(self, "reads", reads + self.needs)
        _set(self, "writes", writes)
        _set(self, "buffers", (*dict.fromkeys([view.buffer for view in self.reads + writes]), *others))

    def _touches(self) -> tuple[tuple[View, ...], tuple[View, ...], tuple[Buffer, ...]]:
        """What it reads, what it writes, and what else it holds."""
        return (), (), ()

    @property
    def kind(self) -> str:
        return type(self).__name__.lower()

    @property
    def form(self) -> tuple[object, ...]:
        """The work that it does, wherever it stands and whichever buffers it uses. Forms compare and hash."""
        return type(self), self.queue, *(view.form for view in self.reads + self.writes)

    def rebound(self, rebind: Rebind, number: int) -> Self:
        """The same work on other views."""
        return attrs.evolve(
            self, number=number, needs=tuple(map(rebind, self.needs)), **self._rebound(rebind)
        )

    def _rebound(self, rebind: Rebind) -> dict[str, Any]:
        return {}

    @property
    def counts(self) -> tuple[Int, ...]:
        """Its numbers that a loop's index or a runtime scalar may decide, beyond where its views start."""
        return ()

    def counted(self, value: Callable[[Int], Int]) -> Self:
        """With each of `counts` replaced by its value."""
        return self

    @property
    def varies(self) -> bool:
        """Whether it depends on a loop's index or a runtime scalar."""
        views = self.reads + self.writes
        return any(view.moves for view in views) or any(isinstance(each, Expr) for each in self.counts)

    @property
    def file(self) -> str:
        return self.location.file

    @property
    def line(self) -> int:
        return self.location.line

    @property
    def slices(self) -> int:
        """A bit for each slice that takes part. None does in a move from HBM to HBM."""
        mask = 0
        for view in self.reads + self.writes:
            if view.buffer.memory in NETWORKED:
                mask |= view.units
        return mask


@attrs.frozen(eq=False)
class Index:
    """The index of a gather or scatter: a value `v` picks row `v / scale`, rows being `stride` apart."""

    view: View
    rows: int
    stride: int
    scale: int
    skipped: Int = 0
    """How many entries at the end of each chip's list a `sparse_prefix` leaves out."""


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
    parts: Parts = ()
    """If it has any, these are what moves, each along `nest`."""

    def pieces(self) -> list[Transfer]:
        """A plain transfer for each part."""
        return [
            attrs.evolve(self, source=read, target=written, parts=()) for read, written in self.parts
        ] or [self]

    @property
    def prefix(self) -> Bound | None:
        """What keeps `nest` to the entries that a `sparse_prefix` asks for, once their number is known."""
        if not self.index or not self.index.skipped or isinstance(self.index.skipped, Expr):
            return None
        listed = self.index.view
        weights = tuple(loop.strides[1] % listed.pitch for loop in self.nest.loops)
        return Bound(weights, listed.element.size - self.index.skipped)

    @property
    def issued(self) -> Nest:
        """What the engines go through: whole loops, each cut to the steps that reach into the prefix."""
        if not (prefix := self.prefix):
            return self.nest
        loops = (
            loop._replace(trips=max(1, min(loop.trips, -(-prefix.limit // weight)))) if weight else loop
            for loop, weight in zip(self.nest.loops, prefix.weights, strict=True)
        )
        return self.nest._replace(loops=tuple(loops))

    @property
    def counts(self) -> tuple[Int, ...]:
        return (self.index.skipped,) if self.index and self.index.skipped != 0 else ()

    def counted(self, value: Callable[[Int], Int]) -> Self:
        if not self.index or not self.counts:
            return self
        return attrs.evolve(self, index=attrs.evolve(self.index, skipped=value(self.index.skipped)))

    @property
    def kind(self) -> str:
        from_hbm, to_hbm = (view.buffer.memory is Memory.HBM for view in (self.source, self.target))
        if self.index:
            return "gather" if from_hbm else "scatter"
        if self.target.buffer.memory is Memory.SPM:
            return "to_spm"
        return "copy" if from_hbm == to_hbm else "load" if from_hbm else "store"

    def _touches(self) -> tuple[tuple[View, ...], tuple[View, ...], tuple[Buffer, ...]]:
        if self.parts:
            reads, writes = zip(*self.parts, strict=True)
            return reads, (self.target, *writes), ()
        if not self.index or not self.table:
            return (self.source,), (self.target,), ()
        if self.source_drives:
            return (self.source, self.index.view), (self.table,), ()
        return (self.table, self.index.view), (self.target,), ()

    @property
    def form(self) -> tuple[object, ...]:
        return *super().form, self.nest, self.run, self.pcie, *self.counts

    def _rebound(self, rebind: Rebind) -> dict[str, Any]:
        views = {"source": rebind(self.source), "target": rebind(self.target)}
        if self.index and self.table:
            index = attrs.evolve(self.index, view=rebind(self.index.view))
            return {**views, "index": index, "table": rebind(self.table)}
        return {**views, "parts": tuple((rebind(read), rebind(written)) for read, written in self.parts)}


@attrs.frozen(eq=False, kw_only=True)
class Memset(Instruction):
    target: View
    value: Number

    def _touches(self) -> tuple[tuple[View, ...], tuple[View, ...], tuple[Buffer, ...]]:
        return (), (self.target,), ()

    @property
    def form(self) -> tuple[object, ...]:
        return *super().form, repr(self.value)

    def _rebound(self, rebind: Rebind) -> dict[str, Any]:
        return {"target": rebind(self.target)}


class Preparation(enum.Enum):
    """Work that moves no tensor, but readies the device for some that does."""

    TableLoad = "load a lookup's table"
    TableStore = "store the table in the fetch adapter"
    BitmapLoad = "load the switch's bitmap"
    BaseLoad = "load a slice lift's offsets"
    BaseAdd = "add the tensor's address to the offsets"
    BaseStore = "store each slice's base in the fetch engine"
    ScalarLoad = "load a runtime scalar"


@attrs.frozen(eq=False, kw_only=True)
class Setup(Instruction):
    """Fills `target` from what it `needs`, in the slices of `units`."""

    work: Preparation
    target: View
    units: int

    @property
    def kind(self) -> str:
        return "to_spm" if self.work is Preparation.ScalarLoad else "setup"

    def _touches(self) -> tuple[tuple[View, ...], tuple[View, ...], tuple[Buffer, ...]]:
        return (), (self.target,), ()

    @property
    def form(self) -> tuple[object, ...]:
        return *super().form, self.work, self.units

    def _rebound(self, rebind: Rebind) -> dict[str, Any]:
        return {"target": rebind(self.target)}

    @property
    def slices(self) -> int:
        return self.units


_PASS_KINDS = {Memory.TRF: "to_trf", Memory.VRF: "to_vrf"}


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
        return _PASS_KINDS.get(self.target.buffer.memory, "pass")

    @property
    def operands(self) -> tuple[View, ...]:
        """What it reads from the register files."""
        weights = [stage.weights for stage in self.stages if type(stage) is Contract]
        return *weights, *[operand for operand in operands_of(self.stages) if type(operand) is View]

    def _touches(self) -> tuple[tuple[View, ...], tuple[View, ...], tuple[Buffer, ...]]:
        stashes = [stage.buffer for stage in self.stages if type(stage) is StashWrite]
        return self.sources + self.operands, (self.target,), tuple(stashes)

    @property
    def form(self) -> tuple[object, ...]:
        return *super().form, self.stages

    def _rebound(self, rebind: Rebind) -> dict[str, Any]:
        def slot(old: Slot) -> Slot:
            return Slot(old.guard, tuple(rebind(x) if isinstance(x, View) else x for x in old.operands))

        def stage(old: Stage) -> Stage:
            if isinstance(old, Apply):
                return attrs.evolve(old, groups=tuple(tuple(map(slot, group)) for group in old.groups))
            if isinstance(old, StashWrite):
                return StashWrite(rebind(attrs.evolve(self.target, buffer=old.buffer)).buffer)
            return attrs.evolve(old, weights=rebind(old.weights)) if isinstance(old, Contract) else old

        sources, stages = tuple(map(rebind, self.sources)), tuple(map(stage, self.stages))
        return {"sources": sources, "stages": stages, "target": rebind(self.target)}

    @property
    def slices(self) -> int:
        mask = self.sources[0].units | self.target.units
        for stage in self.stages:
            if isinstance(stage, Switch | InterSliceReduce):
                mask |= attrs.evolve(self.target, space=stage.space).units
        return mask
