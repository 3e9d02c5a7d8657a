"""What the vendor compiler's `--dump-schedule` file holds, as real files show: there is no schema."""

from __future__ import annotations

import re
from typing import NamedTuple

from rngd_jit import chip
from rngd_jit.errors import Location

SLICES = max(chip.PE_COUNTS) * chip.SLICES_PER_PE
PAGE_BYTES = 16 << 20
PEAK_HBM_BYTES_PER_CYCLE = 1360
"""A DMA's `util` is its bytes over this, rounded up, as a share of its cycles."""
CONTEXTS = {
    "main": "MainContext",
    "sub": "SubContext",
    "vector": "VectorEngine",
    "dma": "DmaEngine",
    "core": "PeCore",
}
"""By our name for each queue."""
BUFFER_TYPES = {"DM": "Sram", "TRF": "Trf", "VRF": "Vrf", "SPM": "Spm"}
"""By our name for each memory."""
NOWHERE = Location("<compiler>", 0)
"""The place of an instruction that names no source."""

_PLACE = re.compile(r"--> (.+):(\d{1,9}):\d+\s*")


class Operation(NamedTuple):
    """An entry of `instructions`. Views and reshapes are entries too, of no length."""

    name: str
    """Its `index`: a number, or such a text as `ExplicitSync(5)`."""
    tpe: str
    contexts: tuple[str, ...]
    begin: int
    end: int
    inputs: tuple[int, ...]
    """Ids of tensors. Those in HBM have ids, and no `Tensor`."""
    outputs: tuple[int, ...]
    description: str
    util: float

    @property
    def source(self) -> tuple[Location, str]:
        """Where its chain of calls starts, and the chain's text."""
        first, _, rest = self.description.partition("\n")
        if place := _PLACE.fullmatch(first):
            return Location(place[1], int(place[2])), rest.strip()
        return NOWHERE, self.description.strip()


class Tensor(NamedTuple):
    id: int
    name: str
    buffer_type: str
    begin: int
    end: int
    address: int
    size: int
    """This and the address count a slice's bytes once for each slice, live or not. In the TRF it is that of
    the half, or both halves, which the tensor takes."""
    shape: str

    def overlaps(self, other: Tensor) -> bool:
        first, last = max(self.address, other.address), min(t.address + t.size for t in (self, other))
        return self.buffer_type == other.buffer_type and first < last


class Schedule(NamedTuple):
    """One timeline, which every cluster follows."""

    operations: tuple[Operation, ...]
    """Each comes after those whose outputs it reads."""
    tensors: tuple[Tensor, ...]
    slices: int = SLICES
