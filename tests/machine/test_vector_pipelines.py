"""The vector engine together with the engines around it."""

from typing import Annotated

import numpy as np
import pytest

from rngd_jit import (
    ClipBinaryOpF32,
    ClipBinaryOpI32,
    ConstraintError,
    FpBinaryOp,
    FpUnaryOp,
    FxpBinaryOp,
    HbmTensor,
    InterSliceReduceOpI32,
    IntraSliceReduceOpF32,
    IntraSliceReduceOpI32,
    LaneMode,
    TagMode,
    axes,
    device,
    f32,
    i8,
    i32,
    m,
    pad,
)
from tests import oracle, oracle_vector
from tests.machine.vector_kernels import A, S, W, run, same

G, X, R, Y, K = axes(G=2, X=16, R=4, Y=4, K=64)
Add = InterSliceReduceOpI32.Add


def chain(queue, tensor, time, packet):
    return (
        queue.begin(tensor).fetch(time, packet).collect().vector_init().vector_intra_slice_tag(TagMode.Zero)
    )


def test_softmax_over_a_ragged_axis():
    (T,) = axes(T=50)
    row = pad(T, 56)

    @device(chip=1, pe=1)
    def softmax(ctx, x: Annotated[HbmTensor, f32, m[S, A, T]]):
        x = x.to_dm(ctx.tdma, m[1], S, m[A, row])

        def rows():
            return chain(ctx.main, x, A, row).vector_narrow_split()

        def to_vrf(stream, op):
            return stream.vector_intra_slice_reduce(op, T).vector_widen_pad().vector_final().to_vrf()

        def exponentials():
            return rows().vector_fp_binary(FpBinaryOp.SubF, top).vector_fp_unary(FpUnaryOp.Exp)

        top = to_vrf(rows(), IntraSliceReduceOpF32.Max)
        total = to_vrf(exponentials(), IntraSliceReduceOpF32.Add)
        y = exponentials().vector_fp_div(total).vector_widen_concat().vector_final().commit_trim().commit()
        return y.to_hbm(ctx.tdma, m[S, A, T])

    x = oracle_vector.samples(np.float32, 64, 6, 50)
    powers = np.exp(x - x.max(2, keepdims=True))
    np.testing.assert_allclose(softmax(x), powers / powers.sum(2, keepdims=True), rtol=2e-6, atol=1e-37)
    assert softmax.estimate().busy["vector"] > 0


@pytest.mark.parametrize("ending", ["ring", "pair", "lanes"])
def test_after_a_contraction(ending):
    @device(chip=1, pe=1)
    def kernel(ctx, x: Annotated[HbmTensor, i8, m[X, R, G, K]], w: Annotated[HbmTensor, i8, m[X, R, W, K]]):
        w = ctx.sub.begin(w.to_dm(ctx.tdma, m[1], m[X, R], m[W, K])).fetch(W, K).collect().to_trf(W)
        x = ctx.main.begin(x.to_dm(ctx.tdma, m[1], m[X, R], m[G, K])).fetch(G, K).collect()
        y = (
            x.contract_outer(w, G, K)
            .contract_packet(m[1])
            .contract_time(G)
            .contract_lane(LaneMode.Interleaved)
        )
        y, kept = y.vector_init(), {"ring": m[X, G, W], "pair": m[X, W], "lanes": m[X, G]}[ending]
        if ending == "pair":
            y = y.vector_intra_slice_unzip(G).vector_fxp_zip(FxpBinaryOp.SubFxp)
        elif ending == "lanes":
            y = y.vector_intra_slice_tag(TagMode.Zero).vector_narrow_split()
            y = y.vector_intra_slice_reduce(IntraSliceReduceOpI32.Max, W).vector_widen_pad()
        y = y.vector_inter_slice_reduce(Add, m[X, pad(1, 4)]).vector_final()
        return y.commit_trim().commit().to_hbm(ctx.tdma, kept)

    x, w = oracle.integers(np.int8, 16, 4, 2, 64), oracle.integers(np.int8, 16, 4, 8, 64, seed=1)
    y = oracle.contract("xrgk,xrwk->xrgw", x, w)
    expected = {"ring": y, "pair": y[:, :, 0] - y[:, :, 1], "lanes": y.max(3)}[ending]
    same(kernel(x, w), expected.sum(1, dtype=np.int32))


def test_two_interleaved_tensors_as_a_pair_with_a_vrf_operand():
    Tensor = Annotated[HbmTensor, i8, m[S, A, W]]

    @device(chip=1, pe=1)
    def kernel(ctx, x: Tensor, y: Tensor):
        x, y = (tensor.to_dm(ctx.tdma, m[1], S, m[A, W]) for tensor in (x, y))
        vrf = ctx.sub.begin(x).fetch(A, W).fetch_cast(i32).collect().to_vrf()
        both = ctx.main.begin_interleaved(x, y, G).fetch(m[A, G], W).fetch_cast(i32).collect()
        pair = both.vector_init().vector_intra_slice_unzip(G).vector_fxp(FxpBinaryOp.MulInt, 3, vrf)
        z = pair.vector_clip_zip(ClipBinaryOpI32.Max).vector_final().commit_trim().commit()
        return z.to_hbm(ctx.tdma, m[S, A, W])

    x, y = oracle.integers(np.int8, 64, 6, 8), oracle.integers(np.int8, 64, 6, 8, seed=1)
    same(kernel(x, y), np.maximum(3 * x.astype(np.int32), y * x.astype(np.int32)))


def test_an_operand_after_the_ring_is_read_in_the_slices_that_get_the_result():
    @device(chip=1, pe=1)
    def kernel(ctx, x: Annotated[HbmTensor, i32, m[X, R, W]], b: Annotated[HbmTensor, i32, m[X, Y, W]]):
        bias = ctx.sub.begin(b.to_dm(ctx.tdma, m[1], m[X, Y], W)).fetch(1, W).collect().to_vrf()
        stream = ctx.sub.begin(x.to_dm(ctx.tdma, m[1], m[X, R], W)).fetch(1, W).collect().vector_init()
        stream = stream.vector_inter_slice_reduce(Add, m[X, Y]).vector_intra_slice_tag(TagMode.Zero)
        y = stream.vector_fxp(FxpBinaryOp.AddFxp, bias).vector_final().commit_trim().commit()
        return y.to_hbm(ctx.tdma, m[X, Y, W])

    x, b = oracle.integers(np.int32, 16, 4, 8), oracle.integers(np.int32, 16, 4, 8, seed=1)
    same(kernel(x, b), x.sum(1, keepdims=True, dtype=np.int32) + b)


def test_a_ring_adds_each_copy_that_a_bare_number_made():
    x = oracle.integers(np.int32, 16, 8)
    y = run(lambda s: s.vector_inter_slice_reduce(Add, m[X, pad(1, 4)]), x, m[X, W], m[X, 4], 1, W, m[X, W])
    same(y, 4 * x)


def test_a_time_broadcast_survives_a_reduction():
    def body(stream):
        stream = stream.vector_intra_slice_tag(TagMode.Zero).vector_narrow_split()
        stream = stream.vector_intra_slice_reduce(IntraSliceReduceOpF32.Max, A).vector_widen_concat()
        return stream.vector_clip(ClipBinaryOpF32.Min, 1)

    x = oracle_vector.samples(np.float32, 64, 6, 8)
    same(run(body, x, m[S, A, W], S, m[A, 3], W, m[S, W]), np.minimum(x.max(1), 1))


def test_a_ring_in_a_tile_of_slices_starts_at_a_multiple_of_its_size():
    def tiled(start):
        @device(chip=1, pe=1)
        def kernel(ctx, x: Annotated[HbmTensor, i32, m[S, W]]):
            tile = x.to_dm(ctx.tdma, m[1], S, W).slice_tile(start, S, 8)
            stream = ctx.main.begin(tile).fetch(1, W).collect().vector_init()
            y = stream.vector_inter_slice_reduce(Add, pad(1, 64)).vector_final().commit_trim().commit()
            return y.to_hbm(ctx.tdma, W)

        return kernel

    x = oracle.integers(np.int32, 64, 8)
    same(tiled(24)(x), x[24:32].sum(0, dtype=np.int32))
    with pytest.raises(ConstraintError, match="multiple of 8, but this tile starts at slice 20"):
        tiled(20).trace()
