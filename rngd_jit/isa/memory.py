"""Buffers, and the views through which instructions read and write them."""

from __future__ import annotations

import enum

import attrs

from rngd_jit import chip
from rngd_jit.dtypes import DType
from rngd_jit.errors import Location
from rngd_jit.isa.index import Expr, Int
from rngd_jit.mapping import Layout, Level, Mapping, live_mask
from rngd_jit.mapping.terms import Terms

SLICE_STRIDE = 1 << 32
"""The distance between two slices' DM in the nests of instructions, in elements. No slice is that large,
so a stride's quotient counts slices and its remainder elements."""


class Memory(enum.Enum):
    """A kind of memory. Its `capacity` is in bytes: for each `holder`."""

    HBM = "hbm", chip.HBM_BYTES
    DM = "dm", chip.DM_BYTES
    TRF = "trf", chip.TRF_BYTES
    VRF = "vrf", chip.VRF_BYTES
    SPM = "spm", chip.SPM_INDEX_BYTES
    """A PE's scratchpad. A view has it at the PE's first slice."""
    TABLE = "table", chip.TABLE_BYTES
    """The fetch adapter's."""
    BITMAP = "bitmap", chip.BITMAP_BYTES
    """The switch's."""
    BASE = "base", chip.FETCH_BASE_BYTES
    """Where the fetch engine starts to read, under a slice lift."""
    STAGING = "staged", chip.SPM_INDEX_BYTES
    """Where a table or a runtime scalar waits to be used. It is too little to be given an address."""

    def __init__(self, prefix: str, capacity: int) -> None:
        self.prefix, self.capacity = prefix, capacity

    __hash__ = object.__hash__  # Enum's own runs in Python

    @property
    def holder(self) -> str:
        """What has one of them."""
        return {"hbm": "chip", "spm": "PE"}.get(self.prefix, "slice")


IN_A_SLICE = (Memory.DM, Memory.TRF, Memory.VRF)
"""The memories in which a slice keeps tensors."""
ON_CHIP = (*IN_A_SLICE, Memory.SPM)
NETWORKED = (Memory.DM, Memory.SPM)
"""Those that DMA reaches, from any slice."""


@attrs.define(eq=False, on_setattr=attrs.setters.frozen)
class Buffer:
    """One allocation. It has the same address in every slice; in HBM, on every chip."""

    number: int
    memory: Memory
    nbytes: int
    """Per slice; in HBM, per chip."""
    label: str
    """What it is, for messages: a parameter's name, `stash`, or the type and mapping."""
    location: Location
    padded_at: Location | None = attrs.field(default=None, on_setattr=attrs.setters.NO_OP)
    """The `vector_widen_pad` whose stale lanes were committed to it, if any. Set while tracing."""

    @property
    def name(self) -> str:
        return f"{self.memory.prefix}{self.number}"


@attrs.frozen(eq=False)
class View:
    """Cells of a buffer. What a tile hides is `Bottom` padding here, however the user declared it."""

    buffer: Buffer
    dtype: DType
    space: Mapping
    """`m[Chip, Cluster, Slice]`; in HBM, `Chip`."""
    element: Mapping
    """In the TRF, `m[Lane, Element]`."""
    start: Int = 0
    """Of the element mapping's first position, in elements."""
    first_unit: Int = 0
    """Of the space mapping's first position, in slices or chips."""

    @property
    def moves(self) -> bool:
        """Whether its place depends on a loop's index or a runtime scalar."""
        return isinstance(self.start, Expr) or isinstance(self.first_unit, Expr)

    @property
    def offset(self) -> int:
        """`start`, of a view that does not move."""
        assert isinstance(self.start, int)
        return self.start

    @property
    def shift(self) -> int:
        """`first_unit`, of a view that does not move."""
        assert isinstance(self.first_unit, int)
        return self.first_unit

    @property
    def form(self) -> tuple[object, ...]:
        """All but which buffer it is of."""
        return self.buffer.memory, self.dtype, self.space, self.element, self.start, self.first_unit

    @property
    def terms(self) -> Terms:
        return self.space.terms + self.element.terms

    @property
    def units(self) -> int:
        """A bit for each slice that is live, or may be; in HBM, for each such chip."""
        if isinstance(self.first_unit, Expr):
            return (1 << self.space.size) - 1
        return live_mask(self.space.terms) << self.first_unit

    @property
    def local(self) -> Layout:
        """The layout as one slice sees it: every slice reads its own memory."""
        return (Level(self.space.terms, 0), Level(self.element.terms))

    @property
    def pitch(self) -> int:
        """The distance between two slices, or two chips of HBM, in elements."""
        return self.dtype.elements(self.buffer.nbytes) if self.buffer.memory is Memory.HBM else SLICE_STRIDE

    @property
    def remote(self) -> Layout:
        """The layout as DMA and the switch see it: across slices and chips."""
        return (Level(self.space.terms, self.pitch), Level(self.element.terms))
