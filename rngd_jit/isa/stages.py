"""The stages of a pass outside the vector engine. Mappings are those of the stream that leaves the stage.

Stages are values. Two are equal if they do the same work, whichever buffers their operands lie in.
"""

from __future__ import annotations

import enum
from typing import Literal

import attrs

from rngd_jit.dtypes import DType
from rngd_jit.isa.memory import View
from rngd_jit.isa.switch_config import SwitchConfig
from rngd_jit.isa.vector import VectorStage
from rngd_jit.mapping import Axis, Mapping, Nest


class LaneMode(enum.Enum):
    """Where the lane folder puts the lanes: across the packet, or one after another in time."""

    Interleaved = enum.auto()
    """Each flit has one sum from each lane, so Lane becomes the packet, padded to 8."""
    Sequential = enum.auto()
    """Each flit has 8 sums from one lane, so Lane becomes a digit of time."""


@attrs.frozen(cache_hash=True)
class Fetch:
    time: Mapping
    packet: Mapping
    nest: Nest
    """The sequencer's loops over DM, padding included."""
    access: int
    """The elements in one read."""
    interleave: Axis | None = None
    """The axis that alternates between the pass's two sources."""


Dimension = Literal["chip", "cluster", "slice"]


@attrs.frozen(cache_hash=True)
class Lift:
    """Replicas start the fetch at different offsets. `Fetch` has the time that is left."""

    dimension: Dimension
    space: Mapping
    bases: Nest
    """Loops over `space`, whose strides give each slice's offset in its own DM, with any earlier lift's."""


class Adapter(enum.StrEnum):
    """The steps that change an element's type."""

    table_lookup = enum.auto()
    fetch_cast = enum.auto()
    zero_point_sub = enum.auto()
    cast = enum.auto()
    commit_cast = enum.auto()
    commit_cast_relu = enum.auto()


@attrs.frozen(cache_hash=True)
class Adapt:
    """An elementwise change of type, in the fetch adapter, the cast engine or the commit adapter."""

    adapter: Adapter
    dtype: DType
    zero_point: int = 0


@attrs.frozen(cache_hash=True)
class Switch:
    config: SwitchConfig
    ring: int
    space: Mapping
    time: Mapping
    input_flits: int
    routes: tuple[tuple[int, ...], ...]
    """For each slice of the first ring, the slices that it receives from, in order."""


@attrs.frozen(cache_hash=True)
class Collect:
    time: Mapping
    packet: Mapping


@attrs.frozen(cache_hash=True)
class Contract:
    """All four stages of the contraction engine."""

    weights: View = attrs.field(eq=lambda view: view.form)
    lane: Mapping
    outer_time: Mapping
    outer_packet: Mapping
    nest: Nest
    """The TRF sequencer's loops over one lane, for `outer_time`."""
    kept_time: Mapping
    summed_time: Mapping
    """`outer_time` parted into what survives and what the accumulators sum, each in its own order."""
    tree: int
    """The adder tree sums the innermost `tree` positions of `outer_packet`."""
    mode: LaneMode
    dtype: DType
    time: Mapping
    packet: Mapping
    macs: int
    """Multiply-adds on live cells, over the whole device."""


@attrs.frozen(cache_hash=True)
class VectorInit:
    """The stream enters the vector engine, which the pass then occupies even if no stage follows."""

    time: Mapping


@attrs.frozen(cache_hash=True)
class Transpose:
    time: Mapping
    packet: Mapping
    in_rows: int
    in_cols: int
    out_rows: int
    in_flits: int
    """Of one matrix; the stream holds `time.size // out_rows` of them."""


@attrs.frozen(cache_hash=True)
class Write:
    """The last stage: a commit to DM, or a store to a register file."""

    time: Mapping
    packet: Mapping
    """After any trim."""
    nest: Nest
    """The sequencer's loops over the target, padding included."""
    access: int
    """The elements in one write."""


Stage = Fetch | Lift | Adapt | Switch | Collect | Contract | VectorInit | VectorStage | Transpose | Write
