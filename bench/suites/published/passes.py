"""Kernels that load one tensor and send it through one engine of the Tensor Unit."""

from typing import Annotated

from rngd_jit import (
    Context,
    FpBinaryOp,
    HbmTensor,
    InterSliceReduceOpF32,
    Kernel,
    LaneMode,
    SwitchConfig,
    TagMode,
    axes,
    bf16,
    device,
    f4e2m1,
    f8e4m3,
    f32,
    i8,
    m,
    pad,
)

from .moves import placed

(S,) = axes(S=256)
Cluster, Slice = placed(S)


def fetch_and_commit(flits: int) -> Kernel:
    T, P = axes(T=flits, P=32)

    @device()
    def kernel(ctx: Context, x: Annotated[HbmTensor, i8, m[S, T, P]]) -> None:
        held = x.to_dm(ctx.tdma, Cluster, Slice, m[T, P])
        ctx.main.begin(held).fetch(T, P).collect().commit_trim().commit()

    return kernel


def to_trf(nbytes: int) -> Kernel:
    (E,) = axes(E=nbytes)

    @device()
    def kernel(ctx: Context, x: Annotated[HbmTensor, i8, m[S, E]]) -> None:
        ctx.sub.begin(x.to_dm(ctx.tdma, Cluster, Slice, E)).fetch(m[1], E).collect().to_trf(m[1])

    return kernel


def vector_pass(steps: int, narrow: bool = False) -> Kernel:
    """A step takes 8 elements, or with `narrow` 4, which then go through a float stage."""
    T, P = axes(T=steps // 2 if narrow else steps, P=8)

    @device()
    def kernel(ctx: Context, x: Annotated[HbmTensor, f32, m[S, T, P]]) -> None:
        held = x.to_dm(ctx.tdma, Cluster, Slice, m[T, P])
        tagged = ctx.main.begin(held).fetch(T, P).collect().vector_init().vector_intra_slice_tag(TagMode.Zero)
        if narrow:
            added = tagged.vector_narrow_split().vector_fp_binary(FpBinaryOp.AddF, 1.0)
            added.vector_widen_concat().vector_final().commit_trim().commit()
        else:
            tagged.vector_final().commit_trim().commit()

    return kernel


def table_lookup(nbytes: int) -> Kernel:
    T, P = axes(T=nbytes // 16, P=32)

    @device()
    def kernel(ctx: Context, x: Annotated[HbmTensor, f4e2m1, m[S, T, P]]) -> None:
        held = x.to_dm(ctx.tdma, Cluster, Slice, m[T, P])
        ctx.main.begin(held).fetch(T, P).fetch_table_lookup(f8e4m3).collect().commit_trim().commit()

    return kernel


def broadcast(ring: int, flits: int) -> Kernel:
    """Every slice receives the flits of all the slices in its ring."""
    T, P, X = axes(T=flits, P=32, X=ring)

    @device()
    def kernel(ctx: Context, x: Annotated[HbmTensor, i8, m[S, T, P]]) -> None:
        packets = ctx.main.begin(x.to_dm(ctx.tdma, Cluster, Slice, m[T, P])).fetch(T, P)
        config = SwitchConfig.Broadcast1(slice1=ring, slice0=1)
        packets.switch(config, m[S / ring, X], m[T, S % ring]).collect().commit_trim().commit()

    return kernel


def transpose() -> Kernel:
    """One flit of bf16 becomes eight."""
    (P,) = axes(P=8)

    @device()
    def kernel(ctx: Context, x: Annotated[HbmTensor, bf16, m[S, P]]) -> None:
        flit = ctx.main.begin(x.to_dm(ctx.tdma, Cluster, Slice, P)).fetch(m[1], P).collect()
        flit.transpose(P, pad(1, 16)).commit_trim().commit()

    return kernel


def reduce_over(ring: int) -> Kernel:
    """Sums one flit over each ring."""
    (P,) = axes(P=8)

    @device()
    def kernel(ctx: Context, x: Annotated[HbmTensor, f32, m[S, P]]) -> None:
        flit = ctx.main.begin(x.to_dm(ctx.tdma, Cluster, Slice, P)).fetch(m[1], P).collect().vector_init()
        total = flit.vector_inter_slice_reduce(InterSliceReduceOpF32.Add, m[S / ring, pad(1, ring)])
        total.vector_final().commit_trim().commit()

    return kernel


def contraction(flits: int, reuse: int = 1, ring: int = 1) -> Kernel:
    """Rows of 8 flits of bf16. Each 64 B packet meets `reuse` TRF rows; results are summed over `ring`."""
    M, T, N, K = axes(M=flits // 8, T=reuse, N=8, K=128)

    @device()
    def kernel(
        ctx: Context, x: Annotated[HbmTensor, bf16, m[S, M, K]], w: Annotated[HbmTensor, bf16, m[S, N, T, K]]
    ) -> None:
        w_dm = w.to_dm(ctx.tdma, Cluster, Slice, m[N, T, K])
        w_trf = ctx.sub.begin(w_dm).fetch(m[N, T], K).collect().to_trf(N)
        sums = (
            ctx.main.begin(x.to_dm(ctx.tdma, Cluster, Slice, m[M, K]))
            .fetch(M, K)
            .collect()
            .contract_outer(w_trf, m[M, K / 32, T], K % 32)
            .contract_packet(m[1])
            .contract_time(m[M, T])
            .contract_lane(LaneMode.Interleaved)
        )
        if ring > 1:
            rings = m[S / ring, pad(1, ring)]
            total = sums.vector_init().vector_inter_slice_reduce(InterSliceReduceOpF32.Add, rings)
            total.vector_final().commit_trim().commit()
        else:
            sums.commit_trim().commit()

    return kernel
