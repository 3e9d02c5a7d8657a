"""Axes, the mapping algebra, its notation, and the derivation of loop nests. Pure: no data, no hardware."""

from rngd_jit.mapping.expression import (
    Axis,
    Mapping,
    MappingLike,
    as_mapping,
    axes,
    last_operation,
    m,
    memoised,
    pad,
    padding_advice,
    resize,
    spelling,
)
from rngd_jit.mapping.nest import Bound, Loop, Nest
from rngd_jit.mapping.sequencer import Layout, Level, live_count, live_mask, spread, walk
from rngd_jit.mapping.terms import Padding

__all__ = [
    "Axis",
    "Bound",
    "Layout",
    "Level",
    "Loop",
    "Mapping",
    "MappingLike",
    "Nest",
    "Padding",
    "as_mapping",
    "axes",
    "last_operation",
    "live_count",
    "live_mask",
    "m",
    "memoised",
    "pad",
    "padding_advice",
    "resize",
    "spelling",
    "spread",
    "walk",
]
