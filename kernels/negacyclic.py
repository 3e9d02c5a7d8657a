"""The negacyclic number-theoretic transform, with its matrix products as INT8 contractions.

A polynomial of up to 2,048 coefficients stays in one slice through all its stages. A longer one is cut into
parts of 2,048, one to a slice, which are dealt out anew through HBM for each stage.
"""

from __future__ import annotations

from typing import Annotated

import rngd_jit as rj
from rngd_jit import CollectTensor, Context, DmTensor, HbmTensor, Mapping, axes, i8, i32, m, pad
from rngd_jit.chip import FLIT_BYTES, SLICES_PER_CHIP, SLICES_PER_CLUSTER

from . import _loops
from ._common import ceil_div, check_sizes, factory
from ._ntt_stage import Cell, Twiddles, run_stage
from ._residues import OPERAND, PRIME, Blocks, canonical, relabel
from .ntt_plan import Plan, Stage

# The most operands' worth that a slice takes at a time. More spreads each pass's start-up over more work;
# less lets the transfers between a long polynomial's stages overlap the passes.
_SHORT_DEPTH, _LONG_DEPTH = 4, 2
(Kind,) = axes(Kind=2)


@factory
def ntt(batch: int = 4096, n: int = 1024, modulus: int = PRIME) -> rj.Kernel:
    """Transforms each row of an i32 `x[batch, n]` in `[0, modulus)`. Call it as `kernel(x, *tables)`.

    With `ntt_tables(n, modulus)`, `y[b, k]` is row `b` as a polynomial at `root ** (2 * k + 1)`; with
    `inverse=True` the same kernel undoes that. `n` is a power of two up to 2^20, and `modulus` a prime
    under 2^31 that is 1 modulo `2 * n`.
    """
    check_sizes(batch=batch)
    plan = Plan(n, modulus)
    B, N, Step, Byte, T = axes(B=batch, N=n, Step=len(plan.stages), Byte=plan.matrix_bytes, T=plan.period)
    transform = (_Short if plan.n <= OPERAND else _Long)(plan, B.size)
    Rows = m[pad(B, transform.rows), pad(N, plan.width)]

    @rj.device()
    def ntt(
        ctx: Context,
        x: Annotated[HbmTensor, i32, Rows],
        matrices: Annotated[HbmTensor, i8, m[Step, Byte]],
        twiddles: Annotated[HbmTensor, i32, m[Step, Kind, T]],
    ) -> HbmTensor:
        share = Byte.size // SLICES_PER_CLUSTER
        spread = matrices.to_dm(ctx.tdma, transform.cluster, Byte / share, m[Step, Byte % share])
        pieces = [spread.tile(at, Step, 1) for at in range(Step.size)]
        copies = [
            _broadcast(ctx, piece, m[Byte % share], SLICES_PER_CLUSTER, transform.slice)
            .commit_trim()
            .commit()
            for piece in pieces
        ]
        return transform.run(ctx, x, copies, [twiddles.tile(at, Step, 1) for at in range(Step.size)])

    return ntt


class _Short:
    """Whole polynomials in each slice."""

    def __init__(self, plan: Plan, batch: int) -> None:
        operands = ceil_div(batch * plan.width, OPERAND)
        depth = _depth(operands, SLICES_PER_CHIP, _SHORT_DEPTH)
        self._plan, self._blocks = plan, Blocks(ceil_div(operands, depth), depth * OPERAND)
        self.cluster, self.slice = self._blocks.cluster, self._blocks.slice
        self.rows = self._blocks.size // plan.width

    def run(self, ctx: Context, x: HbmTensor, matrices: list[DmTensor], tables: list[HbmTensor]) -> HbmTensor:
        twiddles = [_twiddles(ctx, table, m[Cell], self.cluster, m[1], self.slice) for table in tables]

        def transform(block: DmTensor) -> DmTensor:
            for step in zip(self._plan.stages, matrices, twiddles, strict=True):
                block = run_stage(ctx, block, *step, self._plan.modulus)
            return canonical(ctx, block, self._plan.modulus)

        return self._blocks.apply(ctx, transform, x)


class _Long:
    """Each polynomial over several slices, half of them in each cluster."""

    def __init__(self, plan: Plan, batch: int) -> None:
        parts = plan.n // OPERAND
        seats = SLICES_PER_CHIP // parts
        depth = _depth(batch, seats, _LONG_DEPTH)
        rounds = ceil_div(batch, seats * depth)
        self._plan = plan
        self._round, seat, self._row, self._part = axes(
            Round=rounds, Seat=ceil_div(batch, rounds * depth), Row=depth, Part=parts
        )
        self._batch, self._neighbours = m[self._round, seat, self._row], m[self._part % (parts // 2)]
        self.cluster, self.slice = m[self._part / (parts // 2)], m[self._neighbours, pad(seat, seats)]
        self.rows = self._batch.size

    def run(self, ctx: Context, x: HbmTensor, matrices: list[DmTensor], tables: list[HbmTensor]) -> HbmTensor:
        for step in zip(self._plan.stages, matrices, tables, strict=True):
            x = self._stage(ctx, x, *step)
        return x

    def _stage(
        self, ctx: Context, x: HbmTensor, stage: Stage, matrix: DmTensor, table: HbmTensor
    ) -> HbmTensor:
        """A part is all `radix` terms of some neighbouring columns, so it needs no other slice."""
        Part, modulus = self._part, self._plan.modulus
        columns = OPERAND // stage.radix
        done = min(stage.done, columns)
        local, abreast = Stage(stage.radix, columns // done, done), stage.done // done
        before = m[Cell / columns, Part, Cell % columns]
        after = m[Part / abreast, Cell / done, Part % abreast, Cell % done]
        twiddles = _twiddles(ctx, table, after, self.cluster, self._neighbours, self.slice)
        source, result = x.reshape(m[self._batch, before]), HbmTensor.new(i32, m[self._batch, after])
        for at in _loops.rounds(ctx, self._round.size):
            block = source.tile(at, self._round, 1).to_dm(
                ctx.tdma, self.cluster, self.slice, m[self._row, Cell]
            )
            block = run_stage(ctx, block, local, matrix, twiddles, modulus)
            if stage.rest == 1:
                block = canonical(ctx, block, modulus)
            relabel(block, m[self._row, Cell]).to_hbm_view(ctx.tdma, result.tile(at, self._round, 1))
        return result.reshape(x.element)


def _depth(count: int, seats: int, most: int) -> int:
    """How many of `count` each seat takes at a time, for the fewest rounds and then the least padding."""
    share = ceil_div(count, seats)
    return ceil_div(share, ceil_div(share, most))


def _twiddles(
    ctx: Context, table: HbmTensor, layout: Mapping, cluster: Mapping, distinct: Mapping, slices: Mapping
) -> Twiddles:
    """Loads one copy of a stage's table. Slices alike in `distinct` share an operand between them."""
    ring = SLICES_PER_CLUSTER // distinct.size
    sources, cells = m[Cell].split(OPERAND // ring)
    table = table.reshape(pad(m[Kind, layout], table.element.size))
    spread = table.to_dm(ctx.tdma, cluster, m[distinct, sources], m[Kind, cells])
    return lambda ratios: _broadcast(ctx, spread.tile(int(ratios), Kind, 1), cells, ring, slices).to_vrf()


def _broadcast(ctx: Context, piece: DmTensor, cells: Mapping, ring: int, slices: Mapping) -> CollectTensor:
    """Gives every slice of a ring the pieces of them all, which costs far less than copies made by DMA."""
    time, packet = cells.split(piece.dtype.elements(FLIT_BYTES))
    config = rj.SwitchConfig.Broadcast01(slice1=ring, slice0=1, time0=time.size)
    stream = ctx.main.begin(piece).fetch(time, packet)
    return stream.switch(config, slices, m[piece.slice.split(ring)[1], time]).collect()
