"""A mixture of experts' linear layer: each token against the weights that it chooses."""

from __future__ import annotations

from typing import Annotated, Any

import attrs

from rngd_jit import (
    ArgumentError,
    ClipBinaryOpI32,
    ConstraintError,
    Context,
    DmTensor,
    DType,
    FxpBinaryOp,
    HbmTensor,
    Kernel,
    Mapping,
    SpmTensor,
    TagMode,
    bf16,
    chip,
    device,
    i32,
    m,
    pad,
)
from rngd_jit.chip import DM_BYTES, HBM_BLOCK_BYTES, LANES, SLICES_PER_CLUSTER, SLICES_PER_PE

from ._common import ceil_div, check_sizes, factory, padded, round_up
from ._tiling import pieces, power_of_two
from .ops._counting import counted, renamed
from .planning.dense import check_fits, dense_problem, dims, multiply, no_plan
from .planning.layout import padded_to
from .planning.plan import CLUSTERS, Plan, word
from .planning.problem import (
    Dim,
    Dims,
    Operand,
    Placement,
    Problem,
    Window,
    Windows,
    axis_named,
    row_major,
    tile_of,
)
from .planning.search import best_plans
from .planning.sizing import MODEL
from .planning.space import divisors
from .planning.staging import aligned, staged

_MOST_PICKED = chip.SPM_INDEX_BYTES // i32.nbytes(1)
_MOST_TOKENS = i32.elements(DM_BYTES // 2)
"""Their choices are all kept in one slice."""
_FIRST_SLICE = pad(1, SLICES_PER_CLUSTER)
_FIRST_PE = pad(1, SLICES_PER_CLUSTER // SLICES_PER_PE)


def _positions(
    ctx: Context, choice: DmTensor, tokens: Dim, window: Window, rows: int, first: int, ramp: Any = None
) -> SpmTensor:
    """`choice * rows + first` for a tile of the tokens, and what `ramp` has for each."""
    Tile = tokens.first(window.size)
    tile = choice if window.size == tokens.size else choice.tile(window.start, tokens.axis, window.size)
    stream = ctx.main.begin(tile).fetch(m[1], padded(Tile, LANES)).collect().vector_init()
    scaled: Any = stream.vector_intra_slice_tag(TagMode.Zero).vector_fxp(FxpBinaryOp.MulInt, rows)
    scaled = scaled.vector_fxp(FxpBinaryOp.AddFxp, first)
    scaled = scaled if ramp is None else scaled.vector_clip(ClipBinaryOpI32.AddFxp, ramp)
    positions: DmTensor = scaled.vector_final().commit_trim(stream.packet).commit()
    return positions.to_spm(ctx.tdma, _FIRST_PE, Tile)


def _choices(tokens: Dim, cluster: Mapping) -> Placement:
    """With room for a flit that starts at the last."""
    return Placement(cluster, _FIRST_SLICE, pad(tokens.axis, round_up(tokens.size, LANES) + LANES))


@attrs.frozen
class _Chosen(Operand):
    """For each token, its expert's weights. A gather takes whole rows, so each tile is one of its rows."""

    tokens: Dim
    experts: Dim
    width: Dim
    in_parts: bool = False
    """Whether an expert may be cut into tiles. No release before 0.9 can gather those."""

    @property
    def untiled(self) -> Dims:
        return self.dims[-1:] if self.in_parts else (self.width, self.dims[-1])

    @property
    def unrolled(self) -> Dims:
        return (self.width,)

    @property
    def table(self) -> Mapping:
        return row_major((self.experts, self.width, self.dims[-1]), self.pitch)

    def blank(self, ctx: Context) -> tuple[HbmTensor, DmTensor]:
        return HbmTensor.new(self.dtype, self.table), DmTensor.new(i32, *_choices(self.tokens, m[CLUSTERS]))

    def load(self, ctx: Context, data: Any, windows: Windows, where: Placement) -> DmTensor:
        (table, choice), whole = data, Window(0, 1)
        tokens, (start, count) = windows.get(self.tokens, whole), windows.get(self.width, whole)
        if self.width.size % count or tokens.size > _MOST_PICKED:
            raise ConstraintError("a gather takes equal rows, and no more than its index holds")
        Tiles = self.width.axis / count
        positions = _positions(ctx, choice, self.tokens, tokens, Tiles.size, start // count)
        gathered: DmTensor = (
            table.gather(m[self.experts.axis, Tiles]).by_positions(positions).to_dm(ctx.tdma, *where)
        )
        return gathered


def _picked(ctx: Context, results: HbmTensor, choice: HbmTensor, tokens: Dim, width: Dim) -> HbmTensor:
    """Each token's row, of those that every expert made for it."""
    dtype, cluster = results.dtype, pad(1, CLUSTERS)
    Row = axis_named("Row", results.element.size // width.size)
    table, picked = results.reshape(m[Row, width.axis]), HbmTensor.new(dtype, row_major((tokens, width)))
    choices = choice.to_dm(ctx.tdma, *_choices(tokens, cluster))
    most = min(_MOST_PICKED, max(1, SLICES_PER_CLUSTER * (DM_BYTES // 8) // dtype.nbytes(width.size)))
    step = max(
        (each for each in divisors(tokens.size) if most < 4 * each <= 4 * most),
        default=min(most, tokens.size),
    )
    numbers = counted(ctx, round_up(step, LANES), cluster, _FIRST_SLICE)
    for start, count in pieces(range, tokens.size, step):
        Tile, window = tokens.first(count), Window(start, count)
        ramp = ctx.sub.begin(renamed(numbers, Tile)).fetch(m[1], padded(Tile, LANES)).collect().to_vrf()
        positions = _positions(ctx, choices, tokens, window, tokens.size, start, ramp)
        down = min(SLICES_PER_CLUSTER, power_of_two(count))
        across = SLICES_PER_CLUSTER // down
        length = (
            round_up(ceil_div(width.size, across), dtype.elements(HBM_BLOCK_BYTES))
            if across > 1
            else width.size
        )
        Down, Own = padded_to(Tile, round_up(count, down)).split(ceil_div(count, down))
        Across, Run = padded_to(width.axis, across * length).split(length)
        rows = (
            table.gather(Row).by_positions(positions).to_dm(ctx.tdma, cluster, m[Down, Across], m[Own, Run])
        )
        rows.to_hbm_view(ctx.tdma, tile_of(picked, [tokens], {tokens: window}))
    return picked


def _plan(each: Problem, every: Problem | None) -> Plan:
    """Loading each token's weights, unless it is sooner to multiply every token by all of them."""
    least = each.b.dtype.nbytes(each.macs) / MODEL.hbm_bytes_per_cycle
    others = best_plans(every) if every else []
    if others and others[0].cycles + MODEL.reload_sync_cycles + MODEL.index_wait_cycles < least:
        return others[0].plan
    assert isinstance(each.b, _Chosen)
    found = best_plans(each) or best_plans(attrs.evolve(each, b=attrs.evolve(each.b, in_parts=True)))
    if not (found := sorted(found + others, key=lambda one: one.cycles)):
        raise no_plan(each.dims)
    return found[0].plan


@factory
def expert_linear(tokens: int, experts: int, n: int, k: int, *, dtype: DType = bf16) -> Kernel:
    """A kernel for `y[t] = w[choice[t]] @ x[t]`, in `gemm`'s types.

    `x` is `(tokens, k)`, `w` is `(experts, n, k)` and `choice` is i32 `(tokens,)`. A choice outside the
    experts is an `ArgumentError` at launch.
    """
    check_sizes(tokens=tokens, experts=experts, n=n, k=k)
    if tokens > _MOST_TOKENS:
        raise ArgumentError(
            f"tokens must be at most {_MOST_TOKENS:,}, not {tokens:,}; take a part of them at a time"
        )
    T, E, N, K = dims(T=tokens, E=experts, N=n, K=k)
    every, table = dense_problem((T, K), (E, N, K), (E, T, N), dtype), aligned((E, N, K), dtype)
    check_fits(((T, K), dtype), (table.dims, dtype), ((T, N), every.out))
    result = tuple(dim for dim in (T, N) if dim.size > 1)
    chosen = _Chosen((*result, K), dtype, T, E, N, pitch=table.pitch)
    each = Problem(aligned((T, K) if tokens > 1 else (K,), dtype), chosen, result, dtype, every.out)
    all_results = every.out.nbytes(E.size * T.size * N.size)
    can_pick = tokens > experts and n % word(every.out) == 0 and all_results < chip.HBM_BYTES // 4
    plan = _plan(each, every if can_pick else None)
    X, W, Tokens = row_major((T, K)), row_major((E, N, K)), T.axis

    @device(macs=each.macs)
    def expert_linear(
        ctx: Context,
        x: Annotated[HbmTensor, dtype, X],
        w: Annotated[HbmTensor, dtype, W],
        choice: Annotated[HbmTensor, i32, Tokens],
    ) -> HbmTensor:
        if plan.roles.problem == every:
            return _picked(ctx, multiply(ctx, plan, x, w), choice, T, N)
        choices = choice.to_dm(ctx.tdma, *_choices(T, m[CLUSTERS]))
        return multiply(ctx, plan, x, (staged(ctx, w, table), choices)).reshape(row_major((T, N)))

    return expert_linear
