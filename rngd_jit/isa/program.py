"""A kernel as traced, and as ordered and placed."""

from __future__ import annotations

from collections.abc import Iterator

import attrs

from rngd_jit.chip import Topology
from rngd_jit.isa.instructions import Instruction
from rngd_jit.isa.memory import Buffer, View


@attrs.frozen(eq=False)
class Parameter:
    name: str
    """With its path, for a member of a tuple or dataclass: `weights.up`, `pair[0]`."""
    view: View


@attrs.frozen(eq=False)
class Probe:
    name: str
    view: View
    position: int
    """It sees what the instructions numbered below this have written."""


@attrs.frozen(eq=False)
class Trace:
    """Instructions in source order, the last a sync. Buffers have no addresses yet."""

    name: str
    topology: Topology
    parameters: tuple[Parameter, ...]
    results: tuple[View, ...]
    instructions: tuple[Instruction, ...]
    probes: tuple[Probe, ...] = ()


@attrs.frozen(eq=False, repr=False)
class Program:
    """Instructions in the order in which they are issued, with an address for every buffer on the chip."""

    trace: Trace
    instructions: tuple[Instruction, ...]
    addresses: dict[Buffer, int]
    """In bytes, for DM, TRF and VRF. An HBM buffer starts on a block of its own."""
    after: tuple[tuple[int, ...], ...]
    """For each instruction, the positions of those it waits for: for their data, or for their memory.
    Beyond these, each queue issues in order."""

    def __len__(self) -> int:
        return len(self.instructions)

    def __iter__(self) -> Iterator[Instruction]:
        return iter(self.instructions)

    def __str__(self) -> str:
        from rngd_jit.isa.listing import listing

        return listing(self)

    def _repr_html_(self) -> str:
        from rngd_jit.isa.listing import as_html

        return as_html(self)

    def __repr__(self) -> str:
        return f"<Program {self.trace.name}: {len(self)} instructions>"
