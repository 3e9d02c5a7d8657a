"""A kernel's instructions in source order, before they are scheduled and placed."""

from __future__ import annotations

import attrs

from rngd_jit.chip import Topology
from rngd_jit.isa.instructions import Instruction
from rngd_jit.isa.memory import View
from rngd_jit.isa.rounds import Requirement


@attrs.frozen(eq=False)
class Parameter:
    name: str
    """With its path, for a member of a tuple or dataclass: `weights.up`, `pair[0]`."""
    view: View
    is_scalar: bool = False


@attrs.frozen(eq=False)
class Probe:
    name: str
    view: View
    position: int
    """It sees what the instructions numbered below this have written."""
    repeats: bool = False
    """Whether it stands in a loop."""


@attrs.frozen(eq=False)
class Trace:
    """The last instruction is a sync. Buffers have no addresses yet."""

    name: str
    topology: Topology
    parameters: tuple[Parameter, ...]
    results: tuple[View, ...]
    instructions: tuple[Instruction, ...]
    probes: tuple[Probe, ...] = ()
    requirements: tuple[Requirement, ...] = ()
    """Those that wait for the values of runtime scalars."""
    useful_macs: int | None = None
    """If its author says that the rest are of padding."""
