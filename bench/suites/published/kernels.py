"""Whole kernels whose totals turn on the order of their instructions, on loops and on syncs.

Each is written from what its source says of its steps and layouts.
"""

from functools import partial
from typing import Annotated, Any

from rngd_jit import (
    Axis,
    ClipBinaryOpF32,
    CollectTensor,
    Context,
    DmTensor,
    FpBinaryOp,
    FpUnaryOp,
    HbmTensor,
    InterSliceReduceOpF32,
    IntraSliceReduceOpF32,
    Kernel,
    LaneMode,
    Mapping,
    Stash,
    TagMode,
    Timing,
    VectorFinalTensor,
    VrfTensor,
    axes,
    bf16,
    device,
    f8e4m3,
    f32,
    m,
    pad,
)
from rngd_jit.language.context import TuContext
from rngd_jit.language.contraction import ContractOuterTensor

from .figure import Figure

H, Q, Copy, Half = axes(H=3840, Q=4096, Copy=8, Half=2)
ROWS = H % 120
SPLIT = H / 1920, m[H / 120 % 16, Q / 256]
"""120 rows and 256 columns of a projection in each slice."""
SUMMED = H / 1920, m[H / 120 % 16, pad(1, 16)]
GATHERED = pad(1, 2), pad(H / 120, 256)
Vector = Annotated[HbmTensor, bf16, H]
Weights = Annotated[HbmTensor, f8e4m3, m[H, Q]]


def weight_groups(rolled: bool, together: int) -> Kernel:
    """16 tokens, one a slice, against 20 groups of 8 x 64 weights, which pass through the TRF."""
    T, K, N, G = axes(T=16, K=64, N=8, G=20)
    place = T / 8, pad(T % 8, 256)

    @device()
    def kernel(
        ctx: Context, x: Annotated[HbmTensor, bf16, m[T, K]], w: Annotated[HbmTensor, bf16, m[G, N, K]]
    ) -> HbmTensor:
        tokens, weights = x.to_dm(ctx.tdma, *place, K), w.to_dm(ctx.tdma, *place, m[G, N, K])
        y = DmTensor.new(bf16, *place, m[G, N])
        for turn in (ctx.range if rolled else range)(G.size // together):
            groups = [turn * together + at for at in range(together)]
            tiles = [ctx.sub.begin(weights.tile(group, G, 1)) for group in groups]
            staged = [tile.fetch(m[N, K / 16], K % 16).collect().to_trf(N) for tile in tiles]
            for group, trf in zip(groups, staged, strict=True):
                flits = ctx.main.begin(tokens).fetch(K / 16, K % 16).collect()
                sums = flits.contract_outer(trf, K / 32, K % 32).contract_packet(m[1]).contract_time(m[1])
                row = sums.contract_lane(LaneMode.Interleaved).cast(bf16).commit_trim()
                row.commit_view(y.tile(group, G, 1))
        return y.to_hbm(ctx.tdma, m[T, G, N])

    return kernel


def _floats(queue: TuContext, tensor: DmTensor) -> CollectTensor:
    return queue.begin(tensor).fetch(*tensor.element.split(8)).fetch_cast(f32).collect()


def _halves(stream: CollectTensor) -> Any:
    return stream.vector_init().vector_intra_slice_tag(TagMode.Zero).vector_narrow_split()


def _factors(ctx: Context, vector: HbmTensor, cluster: Mapping, slices: Mapping) -> VrfTensor:
    return _floats(ctx.sub, vector.to_dm(ctx.tdma, cluster, slices, ROWS)).to_vrf()


def _project(outer: ContractOuterTensor) -> DmTensor:
    sums = outer.contract_packet(m[1]).contract_time(ROWS).contract_lane(LaneMode.Interleaved)
    whole = sums.vector_init().vector_inter_slice_reduce(InterSliceReduceOpF32.Add, SUMMED[1]).vector_final()
    return whole.cast(bf16).transpose(ROWS / 4, pad(H % 4, 16)).commit_trim().commit()


def _squares(ctx: Context, y: DmTensor, scale: VrfTensor) -> Any:
    stashed = _halves(_floats(ctx.main, y)).vector_stash()
    scaled = stashed.vector_fp_binary(FpBinaryOp.MulFMul0, Stash).vector_fp_binary(FpBinaryOp.MulFMul1, scale)
    return scaled.vector_intra_slice_reduce(IntraSliceReduceOpF32.Add, H).vector_widen_pad().vector_final()


def _flit(ctx: Context, tensor: DmTensor, *time: Axis) -> Any:
    return ctx.main.begin(tensor).fetch(m[1, *time], pad(1, 8)).collect().vector_init()


def _root(ctx: Context, mean: DmTensor) -> Any:
    narrow = _flit(ctx, mean).vector_intra_slice_tag(TagMode.Zero).vector_narrow_trim()
    return narrow.vector_fp_unary(FpUnaryOp.Sqrt).vector_widen_pad().vector_final()


def _normalized(ctx: Context, y: DmTensor, *operands: VrfTensor) -> HbmTensor:
    root, scale, gain, residual = operands
    divided = _halves(_floats(ctx.main, y)).vector_fp_binary(FpBinaryOp.DivF, root)
    scaled = divided.vector_fp_binary(FpBinaryOp.MulFMul0, gain).vector_fp_binary(FpBinaryOp.MulFMul1, scale)
    added: VectorFinalTensor = (
        scaled.vector_widen_concat().vector_clip(ClipBinaryOpF32.Add, residual).vector_final()
    )
    return added.cast(bf16).commit_trim().commit().to_hbm(ctx.tdma, H)


def projection_through_hbm() -> Kernel:
    """4,096 to 3,840 with looked-up f8 weights, then an RMS norm whose clusters share their sums in HBM."""
    (Part,) = axes(Part=32)

    @device()
    def kernel(
        ctx: Context, x: Annotated[HbmTensor, bf16, Q], w: Weights, scale: Vector, gain: Vector, skip: Vector
    ) -> HbmTensor:
        trf = ctx.sub.begin(x.to_dm(ctx.tdma, *SPLIT, Q % 256)).fetch(m[1], Q % 256).collect().to_trf(m[1])
        time = m[ROWS, Q / 32 % 8]
        stream = ctx.main.begin(w.to_dm(ctx.tdma, *SPLIT, m[ROWS, Q % 256])).fetch(time, Q % 32)
        y = _project(stream.fetch_table_lookup(bf16).collect().contract_outer(trf, time, Q % 32))
        factors = [_factors(ctx, vector, *SUMMED) for vector in (scale, gain, skip)]
        block = DmTensor.new(f32, *SUMMED, m[Copy, pad(1, 8)])
        _squares(ctx, y, factors[0]).commit_trim(pad(1, 8)).commit_view(block.tile(0, Copy, 1))
        (W,) = axes(W=8)
        shared = block.reshape(*SUMMED, m[Copy, W]).to_hbm(ctx.tdma, m[H / 120, Copy, W])
        parts = shared.reshape(m[Part, Copy, W]).to_dm(ctx.tdma, *SUMMED, m[Part, Copy, W])
        firsts = parts.reshape(*SUMMED, m[Part, Copy, pad(1, 8)]).tile(0, Copy, 1)
        narrow = _flit(ctx, firsts, Part).vector_intra_slice_tag(TagMode.Zero).vector_narrow_trim()
        total = narrow.vector_intra_slice_reduce(IntraSliceReduceOpF32.Add, Part).vector_widen_pad()
        mean = total.vector_final().commit_trim(pad(1, 8)).commit()
        root = _root(ctx, mean).commit_trim(pad(1, 8)).commit()
        return _normalized(ctx, y, ctx.sub.begin(root).fetch(m[1], pad(1, 8)).collect().to_vrf(), *factors)

    return kernel


def projection_on_one_cluster() -> Kernel:
    """The same with the input as two f8 parts, and the norm on the cluster that the rows are copied to."""
    (Peer,) = axes(Peer=32)

    @device()
    def kernel(
        ctx: Context, x: Annotated[HbmTensor, bf16, Q], w: Weights, scale: Vector, gain: Vector, skip: Vector
    ) -> HbmTensor:
        held, parts = x.to_dm(ctx.tdma, *SPLIT, Q % 256), DmTensor.new(f8e4m3, *SPLIT, m[Half, Q % 256])
        coarse: float | VrfTensor = 0.0
        for part in (parts.tile(0, Half, 1), parts.tile(1, Half, 1)):
            rest = _halves(_floats(ctx.main, held)).vector_fp_binary(FpBinaryOp.SubF, coarse)
            rest.vector_widen_concat().vector_final().cast(f8e4m3).commit_trim().commit_view(part)
            if isinstance(coarse, float):
                coarse = ctx.sub.begin(part).fetch(Q / 8 % 32, Q % 8).fetch_cast(f32).collect().to_vrf()
        trf = ctx.sub.begin(parts.tile(1, Half, 1)).fetch(m[1], Q % 256).collect().to_trf(m[1])
        stream = ctx.main.begin(w.to_dm(ctx.tdma, *SPLIT, m[ROWS, Q % 256])).fetch(ROWS, Q % 256).collect()
        y = DmTensor.new(bf16, *GATHERED, ROWS)
        _project(stream.contract_outer(trf, m[ROWS, Q / 64 % 4], Q % 64)).to_dm_view(ctx.tdma, y)
        factors = [_factors(ctx, vector, *GATHERED) for vector in (scale, gain, skip)]
        sums = _squares(ctx, y, factors[0]).commit_trim(pad(1, 8)).commit()
        total = _flit(ctx, sums).vector_inter_slice_reduce(InterSliceReduceOpF32.Add, pad(Peer, 256))
        mean = total.vector_final().commit_trim(pad(1, 8)).commit().reshape(*GATHERED, pad(1, 8))
        return _normalized(ctx, y, _root(ctx, mean).to_vrf(), *factors)

    return kernel


def _cycles(timing: Timing) -> int:
    return timing.cycles


def _ticks(timing: Timing) -> int:
    return timing.ticks


def figures() -> list[Figure]:
    """All are fitted: the rules for settings, loops and syncs were read from these very schedules."""
    Whole = partial(Figure, read=_cycles, fitted=True, whole=True)
    Gathered = partial(Whole, "project and norm on one cluster", "E", kernel=projection_on_one_cluster)
    return [
        Whole("20 weight groups, rolled", "G", 19_106, partial(weight_groups, True, 1)),
        Whole("20 weight groups, two a round", "G", 15_477, partial(weight_groups, True, 2)),
        Whole("20 weight groups, unrolled", "G", 15_086, partial(weight_groups, False, 1)),
        Whole("project and norm through HBM", "E", 28_552, projection_through_hbm),
        Gathered(21_143, assumed=True),
        Gathered(37_561, assumed=True, read=_ticks, model="silicon", unit="ticks"),
    ]
