"""The scratchpad, SPM. To instructions, a PE's is a memory of that PE's first slice."""

from __future__ import annotations

from rngd_jit.chip import SLICES_PER_PE
from rngd_jit.errors import CapacityError, ConstraintError, MappingError
from rngd_jit.isa.memory import Memory, View
from rngd_jit.language.checks import copies
from rngd_jit.language.dma import transfer
from rngd_jit.language.shuffle import Picks, parted
from rngd_jit.language.space import Space, space
from rngd_jit.language.stored import SliceTensor, new_view
from rngd_jit.mapping import Mapping, m, pad


def new_spm(like: SliceTensor, pe: Mapping, element: Mapping) -> tuple[Space, View]:
    """A new buffer in the clusters of a tensor, and of its type."""
    recorder, dtype, room = like._recorder, like.dtype, Memory.SPM.capacity
    if pe.size != (count := like.slice.size // SLICES_PER_PE):
        raise ConstraintError(
            f"the Pe mapping {pe!r} has {pe.size} positions, but a cluster of {like.slice.size} slices has "
            f"{count} PEs; for the first of them alone, use {pad(1, count)!r}"
        )
    if (nbytes := dtype.nbytes(element.size)) > room:
        raise CapacityError(
            f"a PE's SPM has {room:,} B, but {element!r} of {dtype} needs {nbytes:,} B; stage "
            f"{dtype.elements(room):,} elements at a time, or leave an index in HBM as byte offsets, for "
            "by_byte_offsets or dma_gather_scaled"
        )
    where = space(recorder.topology, like.chip, like.cluster, m[pe, pad(1, SLICES_PER_PE)])
    return where, new_view(recorder, Memory.SPM, dtype, where, element)


def move(ctx: object, source: View, target: View, where: Space, step: str) -> None:
    """Between DM and SPM. Where chips or clusters hold copies, each reads its own and not the first."""
    has_copies = copies(where.chip.terms + where.cluster.terms) > 1
    parts = parted(source, target, Picks.own(where.chips), Picks.own(where.clusters)) if has_copies else ()
    transfer(ctx, source, target, step, parts)


def check_one_list(pe: Mapping, step: str) -> None:
    if pe != pad(1, pe.size):
        raise MappingError(
            f"the index of {step} lies wholly on the first PE, so its Pe must be {pad(1, pe.size)!r}, not "
            f"{pe!r}; give to_spm that, with the whole list as its Element"
        )
