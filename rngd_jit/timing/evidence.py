"""How far the truth has lain from each model, by mechanism, on figures that no constant was fitted to."""

from __future__ import annotations

import enum
from collections.abc import Mapping
from math import ceil, floor, hypot
from typing import NamedTuple

from rngd_jit import chip
from rngd_jit.chip import Topology
from rngd_jit.isa.control import Barrier
from rngd_jit.isa.instructions import Instruction, Pass, Preparation, Setup, Transfer
from rngd_jit.isa.memory import Memory
from rngd_jit.isa.stages import Contract, Switch, Transpose
from rngd_jit.timing.traffic import traffic


class Mechanism(enum.Enum):
    """What an instruction's cycles rest on."""

    WholeBlocks = enum.auto()
    OtherReads = enum.auto()
    """Loads whose requests share blocks or straddle them."""
    PartialWrites = enum.auto()
    CrowdedWrites = enum.auto()
    """Partial writes, of which many go to one block."""
    Congestion = enum.auto()
    """Crowded writes of less than a flit each, and loads of the same bytes into over 64 slices."""
    Indexed = enum.auto()
    CopyOnChip = enum.auto()
    Link = enum.auto()
    Stream = enum.auto()
    Reordering = enum.auto()
    """A pass through the switch or the transpose engine."""
    Contraction = enum.auto()
    Setup = enum.auto()
    Control = enum.auto()
    Order = enum.auto()
    """Not an instruction's, but a whole kernel's: the order of its work, and the waits in between."""
    Other = enum.auto()


class Errors(NamedTuple):
    """Nine times in ten, the truth is between `low` and `high` times the model's cycles."""

    low: float
    high: float


NO_EVIDENCE = Errors(0.67, 1.5)
"""A guess."""

ERRORS: dict[str, dict[Mechanism, Errors]] = {
    "compiler": {
        Mechanism.WholeBlocks: Errors(0.99, 1.08),
        Mechanism.OtherReads: Errors(0.97, 1.3),
        Mechanism.PartialWrites: Errors(0.98, 1.01),
        Mechanism.CrowdedWrites: Errors(0.9, 1.12),
        Mechanism.Congestion: Errors(0.72, 1.5),
        Mechanism.Indexed: Errors(0.92, 1.18),
        Mechanism.CopyOnChip: Errors(0.95, 1.1),
        Mechanism.Stream: Errors(0.99, 1.01),
        Mechanism.Reordering: Errors(0.99, 1.02),
        Mechanism.Contraction: Errors(0.99, 1.08),
        Mechanism.Setup: Errors(0.98, 1.02),
        Mechanism.Control: Errors(0.99, 1.01),
        Mechanism.Order: Errors(0.93, 1.07),
    },
    "silicon": {
        Mechanism.WholeBlocks: Errors(0.92, 1.1),
        Mechanism.OtherReads: Errors(0.9, 1.3),
        Mechanism.CopyOnChip: Errors(0.85, 1.2),
        Mechanism.Stream: Errors(0.85, 1.25),
        Mechanism.Contraction: Errors(0.93, 1.08),
        Mechanism.Control: Errors(0.85, 1.25),
        Mechanism.Order: Errors(0.94, 1.06),
    },
}
"""By model. A mechanism is left out if nobody has published a figure for it."""


_DUMPED_SETUP = Preparation.TableLoad, Preparation.TableStore, Preparation.BitmapLoad


def mechanism(instruction: Instruction, topology: Topology) -> Mechanism:
    match instruction:
        case Pass() if instruction.stage(Switch) or instruction.stage(Transpose):
            return Mechanism.Reordering
        case Pass():
            return Mechanism.Contraction if instruction.stage(Contract) else Mechanism.Stream
        case Transfer():
            return _of_a_transfer(instruction, topology) if instruction.queue == "dma" else Mechanism.Stream
        case Setup() if instruction.work in _DUMPED_SETUP:
            return Mechanism.Setup
    return Mechanism.Control if isinstance(instruction, Barrier) else Mechanism.Other


def _of_a_transfer(transfer: Transfer, topology: Topology) -> Mechanism:
    flow = traffic(transfer, topology)
    if transfer.pcie or flow.off_chip:
        return Mechanism.Link
    if transfer.counts or Memory.SPM in (transfer.source.buffer.memory, transfer.target.buffer.memory):
        return Mechanism.Other
    if transfer.index or not flow.ports:
        return Mechanism.Indexed if transfer.index else Mechanism.CopyOnChip
    sizes = {command.packet_bytes for command in flow.commands}
    broken = [port for port in flow.ports if not all(map(port.is_whole, sizes))]
    for port in broken:
        if port.writes:
            crowded = Mechanism.Congestion if max(sizes) < chip.FLIT_BYTES else Mechanism.CrowdedWrites
            return crowded if port.crowd else Mechanism.PartialWrites
    if any(port.chip_copies > chip.SLICES_PER_PE for port in flow.ports):
        return Mechanism.Congestion
    shared = any(port.per_block > 1 or port.chip_copies > 1 for port in flow.ports)
    return Mechanism.OtherReads if broken or shared else Mechanism.WholeBlocks


def errors_of(found: Mechanism, model: str) -> Errors:
    return ERRORS.get(model, {}).get(found, NO_EVIDENCE)


def band(cycles: int, exposed: Mapping[Mechanism, int], model: str) -> tuple[int, int]:
    """`exposed` has the cycles that rest on each mechanism.

    Instructions of one mechanism err together, so their errors add. Two mechanisms err independently.
    """
    errors = [(errors_of(each, model), share) for each, share in exposed.items()]
    below = hypot(*((1 - error.low) * share for error, share in errors))
    above = hypot(*((error.high - 1) * share for error, share in errors))
    return floor(cycles - below), ceil(cycles + above)
