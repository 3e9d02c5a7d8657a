"""The gathers and scatters of SDK 0.8 and before: their own rules, and then the staged ones' mechanism."""

from __future__ import annotations

from rngd_jit import chip
from rngd_jit.errors import MappingError
from rngd_jit.isa.memory import View
from rngd_jit.language import indexed, staging
from rngd_jit.language.stored import Tensor, check_whole
from rngd_jit.mapping import Mapping, digits
from rngd_jit.mapping.notation import notation
from rngd_jit.mapping.terms import Terms, split


def gather(table: Tensor, index: Tensor, target: Tensor, step: str) -> None:
    check_whole(step, table=table, index=index)
    indexed.check_index(index._view, table._view, step)
    indexed.check_entries(index._view, target._view, step)
    rows = staging.staged_gather(table._type()[1], index._type()[1], target._type()[1], step).indexed
    indexed.gather(table._recorder, table._view, rows, index._view, target._view, step)


def scatter(source: Tensor, index: Tensor, output: Tensor, given: Mapping | None) -> None:
    step, recorder, tensors = "dma_scatter", source._recorder, (output._type()[1], index._type()[1])
    check_whole(step, source=source, index=index, output=output)
    indexed.check_index(index._view, output._view, step)
    indexed.check_entries(index._view, source._view, step)
    _check_key(key := staging.scatter_key(*tensors, given), index._view, source._view, recorder.topology)
    rows = staging.staged_scatter(*tensors, source._type()[1], given, step).indexed
    indexed.scatter(recorder, output._view, rows, index._view, source._view, key, step)


def _check_key(key: Terms, index: View, source: View, topology: chip.Topology) -> None:
    within = split(source.space.terms, topology.slices_per_cluster)[1] + source.element.terms
    for terms, holder in ((within, "the source's Slice and Element"), (index.element.terms, "the index")):
        if lacking := digits.missing(key, terms):
            raise MappingError(
                f"the Key of dma_scatter, m[{notation(key)}], must lie wholly in {holder}, but "
                f"m[{notation(terms)}] lacks {notation(lacking)}"
            )
