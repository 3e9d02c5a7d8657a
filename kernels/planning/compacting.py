"""Takes the padding out of a result's rows, on a second trip through DM.

Rows that are not whole blocks are partial writes, and those are forty times slower than whole ones. But many
such rows in one slice are one run, which does start and end on blocks.
"""

from math import gcd, prod
from typing import NamedTuple

from rngd_jit import Context, DType, HbmTensor, m
from rngd_jit.chip import DM_BYTES, HBM_BLOCK_BYTES, SLICES_PER_CLUSTER, SLICES_PER_PE
from rngd_jit.timing import rooflines
from rngd_jit.timing.models import Model

from .._common import ceil_div, round_up
from .._loops import rounds
from .._tiling import pieces
from .layout import padded_to
from .plan import CLUSTERS, Plan
from .problem import Dim, Window, row_major, tile_of

_MOST_BYTES = DM_BYTES // 4
"""Of a slice."""


class Compaction(NamedTuple):
    rows: int
    columns: int
    pitch: int
    dtype: DType

    @property
    def group(self) -> int:
        """So many rows are whole blocks."""
        return HBM_BLOCK_BYTES // gcd(HBM_BLOCK_BYTES, self.dtype.nbytes(self.columns))

    @property
    def fits(self) -> bool:
        return self.dtype.nbytes(self.group * self.columns) <= _MOST_BYTES

    @property
    def clusters(self) -> int:
        """A ragged edge that parted them would break the second one's blocks."""
        return 1 if self.rows % self.group else CLUSTERS

    def cycles(self, model: Model) -> float:
        """Roughly, with the wait for the padded rows."""
        row, engines = self.dtype.nbytes(self.columns), self.clusters * SLICES_PER_CLUSTER / SLICES_PER_PE
        runs = ceil_div(self.rows, self.group)
        load = rooflines.transfer("load", self.rows, row, min(runs, engines), model)
        store = rooflines.transfer("store", runs, self.group * row, min(runs, engines), model)
        edge = rooflines.transfer("store", 1, row, 1, model).cycles * (self.rows % self.group > 0)
        return model.reload_sync_cycles + load.cycles + store.cycles + edge

    def run(self, ctx: Context, padded: HbmTensor) -> HbmTensor:
        rows, columns = Dim.of("Row", self.rows), Dim.of("Column", self.columns)
        source = padded.reshape(row_major((rows, columns), self.pitch))
        result, slices = (
            HbmTensor.new(self.dtype, row_major((rows, columns))),
            self.clusters * SLICES_PER_CLUSTER,
        )
        step = slices * self.group * (_MOST_BYTES // self.dtype.nbytes(self.group * self.columns))
        for start, count in pieces(lambda whole: rounds(ctx, whole), self.rows, step):
            each, windows = round_up(ceil_div(count, slices), self.group), {rows: Window(start, count)}
            # The fewest slices that hold them, spread out to reach every engine.
            used = 1 << (ceil_div(count, each * self.clusters) - 1).bit_length()
            units, Own = padded_to(rows.first(count), self.clusters * used * each).split(each)
            cluster, Slots = units.split(used)
            where = padded_to(cluster, CLUSTERS), m[Slots, padded_to(m[1], SLICES_PER_CLUSTER // used)]
            dense = tile_of(source, [rows], windows).to_dm(ctx.tdma, *where, m[Own, columns.axis])
            dense.to_hbm_view(ctx.tdma, tile_of(result, [rows], windows))
        return result


def compaction(plan: Plan) -> Compaction:
    """Of a plan that `compacts`."""
    problem = plan.roles.problem
    *outer, last = problem.result
    return Compaction(prod(dim.size for dim in outer), last.size, plan.stored[-1].size, problem.out)
