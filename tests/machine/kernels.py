"""Small kernels for the interpreter's tests."""

from typing import Annotated

from rngd_jit import HbmTensor, LaneMode, SwitchConfig, axes, device, i8, m, pad


def round_up(size, multiple):
    return size + -size % multiple


def matmul(rows, depth, lanes=8, packet=64, reuse=1, dtype=i8, slices=3, pe=1):
    """x[S, M, K] against w[S, N, R, K], giving y[S, M, R, N]. K is padded to whole packets."""
    S, M, N, R, K = axes(S=slices, M=rows, N=lanes, R=reuse, K=depth)
    flit, width = dtype.elements(32), dtype.elements(packet)
    Row, Lane = pad(K, round_up(depth, width)), pad(N, 1 << (lanes - 1).bit_length())
    Space = pad(S, 64 * pe)
    Cluster, Slice = Space / min(Space.size, 256), Space % min(Space.size, 256)

    @device(chip=1, pe=pe)
    def kernel(
        ctx, x: Annotated[HbmTensor, dtype, m[S, M, Row]], w: Annotated[HbmTensor, dtype, m[S, N, R, Row]]
    ):
        x_dm = x.to_dm(ctx.tdma, Cluster, Slice, m[M, Row])
        w_dm = w.to_dm(ctx.tdma, Cluster, Slice, m[Lane, R, Row])
        w_trf = ctx.sub.begin(w_dm).fetch(m[Lane, R], Row).collect().to_trf(Lane)
        y = (
            ctx.main.begin(x_dm)
            .fetch(m[M, Row / flit], Row % flit)
            .collect()
            .contract_outer(w_trf, m[M, Row / width, R], Row % width)
            .contract_packet(m[1])
            .contract_time(m[M, R])
            .contract_lane(LaneMode.Interleaved)
            .commit_trim()
            .commit()
        )
        return y.to_hbm(ctx.tdma, m[S, M, R, N])

    return kernel


def matmul_by_columns(columns, depth, rows, dtype=i8, rings=2, ring=1):
    """x[G, K, N] against w[S, M, K], giving y[S, M, N], with no sum in a packet. Each `ring` of the slices S
    holds one x between them, and passes it round."""
    G, S, M, N, K = axes(G=rings, S=rings * ring, M=rows, N=columns, K=depth)
    (R,) = axes(R=ring)
    width = min(dtype.elements(32), 32)
    Row, Columns = pad(K, round_up(depth, dtype.elements(32))), pad(N, round_up(columns, width))
    Sets, Lane = M.split(min(rows, 8))
    Rings, Share = pad(G, 64 // ring), K % (depth // ring)

    @device(chip=1, pe=1)
    def kernel(
        ctx, x: Annotated[HbmTensor, dtype, m[G, K, Columns]], w: Annotated[HbmTensor, dtype, m[S, M, Row]]
    ):
        w_dm = w.reshape(m[G, R, M, Row]).to_dm(ctx.tdma, m[1], m[Rings, R], m[M, Row])
        w_trf = ctx.sub.begin(w_dm).fetch(m[Lane, Sets], Row).collect().to_trf(Lane)
        x_dm = x.to_dm(ctx.tdma, m[1], m[Rings, K / Share.size], m[Share, Columns])
        Flits, Flit = Columns.split(width)
        stream = ctx.main.begin(x_dm).fetch(m[Flits, Share], Flit)
        if ring > 1:
            stream = stream.switch(
                SwitchConfig.Broadcast1(ring, 1), m[Rings, R], m[Flits, Share, K / Share.size]
            )
        sums = stream.collect().contract_outer(w_trf).contract_packet(Flit).contract_time(m[Flits, Sets])
        y = sums.contract_lane(LaneMode.Sequential).commit_trim().commit()
        return y.to_hbm(ctx.tdma, m[G, R, M, N]).reshape(m[S, M, N])

    return kernel
