"""Buffers, and the views through which instructions read and write them."""

from __future__ import annotations

import enum

import attrs

from rngd_jit import chip
from rngd_jit.dtypes import DType
from rngd_jit.errors import Location
from rngd_jit.mapping import Layout, Level, Mapping, live_mask
from rngd_jit.mapping.terms import Terms

SLICE_STRIDE = 1 << 32
"""The distance between two slices' DM in the nests of instructions, in elements. No slice is that large,
so a stride's quotient counts slices and its remainder elements."""


class Memory(enum.Enum):
    """A kind of memory. The value is its bytes: per chip for HBM, per slice for the others."""

    HBM = chip.HBM_BYTES
    DM = chip.DM_BYTES
    TRF = chip.TRF_BYTES
    VRF = chip.VRF_BYTES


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
        return f"{self.memory.name.lower()}{self.number}"


@attrs.frozen(eq=False)
class View:
    """Cells of a buffer. What a tile hides is `Bottom` padding here, however the user declared it."""

    buffer: Buffer
    dtype: DType
    space: Mapping
    """`m[Chip, Cluster, Slice]`; in HBM, `Chip`."""
    element: Mapping
    """In the TRF, `m[Lane, Element]`."""
    offset: int = 0
    """Of the element mapping's first position, in elements."""
    shift: int = 0
    """Of the space mapping's first position, in slices or chips."""

    @property
    def terms(self) -> Terms:
        return self.space.terms + self.element.terms

    @property
    def units(self) -> int:
        """A bit for each live slice; in HBM, for each live chip."""
        return live_mask(self.space.terms) << self.shift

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
