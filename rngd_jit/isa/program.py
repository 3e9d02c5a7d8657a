"""A kernel as ordered and placed."""

from __future__ import annotations

from collections.abc import Iterator

import attrs

from rngd_jit.isa.instructions import Instruction
from rngd_jit.isa.listing import Listing
from rngd_jit.isa.memory import Buffer
from rngd_jit.isa.trace import Trace


@attrs.frozen(eq=False, repr=False)
class Program:
    """What `Kernel.trace` gives: instructions in the order in which they are issued, with an address for
    every buffer on the chip. `str()` is the listing.

    A loop's body is in it once, between a `for` and an `end`.
    """

    trace: Trace
    """The instructions in source order, with the kernel's parameters and results."""
    instructions: tuple[Instruction, ...]
    """In the listing's order. Iterating over the program gives them too."""
    addresses: dict[Buffer, int]
    """In bytes, for DM, TRF and VRF. An HBM buffer starts on a block of its own."""
    after: tuple[tuple[int, ...], ...]
    """For each instruction, the positions of those it waits for: for their data, or for their memory.
    Beyond these, each queue issues in order, and nothing passes a `for`, an `if` or an `end`."""

    def __len__(self) -> int:
        return len(self.instructions)

    def __iter__(self) -> Iterator[Instruction]:
        return iter(self.instructions)

    def __str__(self) -> str:
        return "\n".join(Listing(self.trace, self.addresses).lines(self.instructions, self.after))

    def _repr_html_(self) -> str:
        return Listing(self.trace, self.addresses).as_html(self.instructions, self.after)

    def __repr__(self) -> str:
        return f"<Program {self.trace.name}: {len(self)} instructions>"
