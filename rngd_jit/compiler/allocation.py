"""Places buffers in DM, TRF, VRF and SPM, and checks that HBM holds the rest."""

from __future__ import annotations

from collections.abc import Sequence

from rngd_jit import chip
from rngd_jit.compiler.beam import WIDTHS, beam_search
from rngd_jit.compiler.capacity import capacity_error
from rngd_jit.compiler.lifetimes import Lifetime, peak
from rngd_jit.compiler.packing import first_fit, largest_first, search
from rngd_jit.isa.instructions import Instruction
from rngd_jit.isa.memory import Buffer, Memory

TRF_ROW_BYTES = 2 * chip.FLIT_BYTES * chip.LANES
"""One 64 B packet for each lane."""

ALIGNMENTS = {
    Memory.DM: (chip.DM_WORD_BYTES,),
    # In halves, one can be loaded while the other is read.
    Memory.TRF: (chip.TRF_BYTES // 2, TRF_ROW_BYTES),
    Memory.VRF: (chip.FLIT_BYTES,),
    Memory.SPM: (chip.DM_WORD_BYTES,),
    # Each holds one configuration at a time.
    Memory.TABLE: (chip.TABLE_BYTES,),
    Memory.BITMAP: (chip.BITMAP_BYTES,),
    Memory.BASE: (chip.FETCH_BASE_BYTES,),
}
"""For each memory, from the alignment that is preferred to the one that is required."""


def allocate(lives: Sequence[Lifetime], order: Sequence[Instruction]) -> dict[Buffer, int]:
    """An address for every buffer outside HBM. Two buffers share bytes only if they are never both live."""
    addresses: dict[Buffer, int] = {}
    for memory in ALIGNMENTS:
        addresses |= _place(memory, [life for life in lives if life.buffer.memory is memory], order)
    return addresses


def allocate_quickly(*choices: Sequence[Lifetime]) -> dict[Buffer, int] | None:
    """`allocate` without its searches. Each memory gets the first choice of lifetimes that packs."""
    addresses: dict[Buffer, int] = {}
    for memory, alignments in ALIGNMENTS.items():
        attempts = (
            pack([life for life in lives if life.buffer.memory is memory], memory.capacity, alignment)
            for lives in choices
            for alignment in alignments
            for pack in (first_fit, largest_first)
        )
        if (found := next((found for found in attempts if found is not None), None)) is None:
            return None
        addresses |= found
    return addresses


def excess(lives: Sequence[Lifetime]) -> float:
    """By how much of its size each memory is overfilled at its fullest, summed. 0 if everything fits."""
    required = {memory: alignments[-1] for memory, alignments in ALIGNMENTS.items()}
    total = 0.0
    for memory, alignment in (required | {Memory.HBM: chip.HBM_BLOCK_BYTES}).items():
        most, _ = peak([life for life in lives if life.buffer.memory is memory], alignment)
        total += max(0, most - memory.capacity) / memory.capacity
    return total


def check_hbm(lives: Sequence[Lifetime], order: Sequence[Instruction]) -> int:
    """The peak use of each chip's HBM, in bytes. Raises `CapacityError` if there is not that much."""
    in_hbm = [life for life in lives if life.buffer.memory is Memory.HBM]
    return _check_peak(Memory.HBM, in_hbm, chip.HBM_BLOCK_BYTES, order)


def _check_peak(memory: Memory, lives: list[Lifetime], alignment: int, order: Sequence[Instruction]) -> int:
    most, _ = peak(lives, alignment)
    if most > memory.capacity:
        raise capacity_error(memory, lives, alignment, order)
    return most


def _place(memory: Memory, lives: list[Lifetime], order: Sequence[Instruction]) -> dict[Buffer, int]:
    required = ALIGNMENTS[memory][-1]
    _check_peak(memory, lives, required, order)
    possible = [alignment for alignment in ALIGNMENTS[memory] if peak(lives, alignment)[0] <= memory.capacity]
    for pack in (first_fit, search):
        for alignment in possible:
            if (addresses := pack(lives, memory.capacity, alignment)) is not None:
                return addresses
    # DM is paged, so a gap between addresses takes no room, and a long search is not worth the wait.
    is_paged = memory is Memory.DM
    addresses = beam_search(lives, memory.capacity, required, WIDTHS[:-1] if is_paged else WIDTHS)
    if addresses or (is_paged and (addresses := first_fit(lives, chip.DM_ADDRESSES, required))):
        return addresses
    raise capacity_error(memory, lives, required, order)
