"""What a step asks of the device, once its mappings are resolved and its rules checked."""

from __future__ import annotations

from typing import Literal, NamedTuple

from rngd_jit.isa.instructions import Index, Parts
from rngd_jit.isa.memory import View
from rngd_jit.isa.stages import Stage
from rngd_jit.isa.vector import Number
from rngd_jit.mapping import Nest


class Route(NamedTuple):
    """The loops of a move, with the meanings that `Transfer` gives its fields."""

    nest: Nest
    source_drives: bool
    run: int
    run_loops: int


class Move(NamedTuple):
    engine: str
    """`tdma`, `pdma` or `sub`."""
    source: View
    target: View
    route: Route
    picks: Index | None = None
    table: View | None = None
    parts: Parts = ()


class Fill(NamedTuple):
    target: View
    value: Number


class Flow(NamedTuple):
    """A stream that has reached its target."""

    queue: Literal["main", "sub"]
    sources: tuple[View, ...]
    stages: tuple[Stage, ...]
    target: View


class ReadScalar(NamedTuple):
    name: str
    source: View


class Watch(NamedTuple):
    """A probe."""

    name: str
    view: View


Effect = Move | Fill | Flow | ReadScalar | Watch
