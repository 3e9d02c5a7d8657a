"""Whole kernels, written from the descriptions that were published with their schedules."""

from typing import Annotated

from rngd_jit import (
    ClipBinaryOpF32,
    Context,
    FpBinaryOp,
    FxpBinaryOp,
    HbmTensor,
    InterSliceReduceOpF32,
    IntraSliceReduceOpF32,
    Kernel,
    LaneMode,
    TagMode,
    axes,
    bf16,
    device,
    f32,
    i32,
    m,
    pad,
)

from .moves import placed


def add() -> Kernel:
    """2,048 bf16, 8 a slice, by an interleaved fetch."""
    A, I = axes(A=2048, I=2)

    @device()
    def kernel(ctx: Context, x: Annotated[HbmTensor, bf16, A], y: Annotated[HbmTensor, bf16, A]) -> HbmTensor:
        lhs, rhs = (operand.to_dm(ctx.tdma, *placed(A / 8), A % 8) for operand in (x, y))
        pairs = ctx.main.begin_interleaved(lhs, rhs, I).fetch(I, A % 8).fetch_cast(f32).collect()
        sums = pairs.vector_init().vector_intra_slice_unzip(I).vector_clip_zip(ClipBinaryOpF32.Add)
        return sums.vector_final().cast(bf16).commit_trim().commit().to_hbm(ctx.tdma, A)

    return kernel


def multiply() -> Kernel:
    """2,048 bf16, 8 a slice, with one operand in the VRF."""
    (A,) = axes(A=2048)

    @device()
    def kernel(ctx: Context, x: Annotated[HbmTensor, bf16, A], y: Annotated[HbmTensor, bf16, A]) -> HbmTensor:
        lhs, rhs = (operand.to_dm(ctx.tdma, *placed(A / 8), A % 8) for operand in (x, y))
        factors = ctx.sub.begin(rhs).fetch(m[1], A % 8).fetch_cast(f32).collect().to_vrf()
        stream = ctx.main.begin(lhs).fetch(m[1], A % 8).fetch_cast(f32).collect()
        halves = stream.vector_init().vector_intra_slice_tag(TagMode.Zero).vector_narrow_split()
        products = halves.vector_fp_binary(FpBinaryOp.MulFMul0, factors).vector_widen_concat()
        return products.vector_final().cast(bf16).commit_trim().commit().to_hbm(ctx.tdma, A)

    return kernel


def gemv(rows: int) -> Kernel:
    """A row of 2,048 bf16 in each slice, against a vector that is loaded into all of them."""
    R, K = axes(R=rows, K=2048)

    @device()
    def kernel(
        ctx: Context, matrix: Annotated[HbmTensor, bf16, m[R, K]], vector: Annotated[HbmTensor, bf16, K]
    ) -> HbmTensor:
        vector_dm, matrix_dm = (operand.to_dm(ctx.tdma, *placed(R), K) for operand in (vector, matrix))
        weights = ctx.sub.begin(vector_dm).fetch(m[1], K).collect().to_trf(m[1])
        sums = (
            ctx.main.begin(matrix_dm)
            .fetch(m[1], K)
            .collect()
            .contract_outer(weights, K / 32, K % 32)
            .contract_packet(m[1])
            .contract_time(m[1])
            .contract_lane(LaneMode.Interleaved)
        )
        return sums.cast(bf16).commit_trim().commit().to_hbm(ctx.tdma, R)

    return kernel


def gemm() -> Kernel:
    """512 x 512 x 64 in bf16, a tile of 32 x 32 in each slice, with no time broadcast."""
    I, J, K = axes(I=512, J=512, K=64)
    Cluster, Slice = placed(m[I / 32, J / 32])

    @device()
    def kernel(
        ctx: Context, a: Annotated[HbmTensor, bf16, m[I, K]], b: Annotated[HbmTensor, bf16, m[J, K]]
    ) -> HbmTensor:
        b_dm = b.to_dm(ctx.tdma, Cluster, Slice, m[J % 32, K])
        a_dm = a.to_dm(ctx.tdma, Cluster, Slice, m[I % 32, K])
        weights = ctx.sub.begin(b_dm).fetch(m[J % 8, J / 8 % 4], K).collect().to_trf(J % 8)
        sums = (
            ctx.main.begin(a_dm)
            .fetch(m[I % 32, J / 8 % 4], K)
            .collect()
            .contract_outer(weights, m[I % 32, J / 8 % 4, K / 32], K % 32)
            .contract_packet(m[1])
            .contract_time(m[I % 32, J / 8 % 4])
            .contract_lane(LaneMode.Interleaved)
        )
        return sums.cast(bf16).commit_trim().commit(m[I % 32, J % 32]).to_hbm(ctx.tdma, m[I, J])

    return kernel


def total() -> Kernel:
    """The sum of 8,192 bf16, 32 a slice."""
    (A,) = axes(A=8192)

    @device()
    def kernel(ctx: Context, x: Annotated[HbmTensor, bf16, A]) -> HbmTensor:
        held = x.to_dm(ctx.tdma, *placed(A / 32), A % 32)
        stream = ctx.main.begin(held).fetch(A / 8 % 4, A % 8).fetch_cast(f32).collect()
        halves = stream.vector_init().vector_intra_slice_tag(TagMode.Zero).vector_narrow_split()
        partial = halves.vector_intra_slice_reduce(IntraSliceReduceOpF32.Add, A).vector_widen_pad()
        whole = partial.vector_inter_slice_reduce(InterSliceReduceOpF32.Add, pad(1, 256))
        return whole.vector_final().cast(bf16).commit_trim().commit().to_hbm(ctx.tdma, m[1])

    return kernel


def tiled_add() -> Kernel:
    """i32 tiles of 32 x 64, one in each of 512 slices, with one operand in the VRF."""
    B, H, R, C = axes(B=2, H=8, R=256, C=256)
    Slice, Tile = m[H, R / 32, C / 64], m[R % 32, C % 64]

    @device()
    def kernel(
        ctx: Context, x: Annotated[HbmTensor, i32, m[B, H, R, C]], y: Annotated[HbmTensor, i32, m[B, H, R, C]]
    ) -> HbmTensor:
        rhs, lhs = (operand.to_dm(ctx.tdma, B, Slice, Tile) for operand in (y, x))
        addends = ctx.sub.begin(rhs).fetch(R % 32, C % 64).collect().to_vrf()
        stream = ctx.main.begin(lhs).fetch(R % 32, C % 64).collect()
        sums = (
            stream.vector_init().vector_intra_slice_tag(TagMode.Zero).vector_fxp(FxpBinaryOp.AddFxp, addends)
        )
        return sums.vector_final().commit_trim().commit(Tile).to_hbm(ctx.tdma, m[B, Slice, Tile])

    return kernel
