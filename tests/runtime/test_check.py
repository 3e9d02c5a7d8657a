from typing import Annotated

import numpy as np
import pytest

from rngd_jit import (
    ClipBinaryOpI32,
    Device,
    DmTensor,
    FpUnaryOp,
    HbmTensor,
    TagMode,
    UndefinedValueError,
    axes,
    device,
    f32,
    i32,
    m,
    pad,
)
from tests import oracle
from tests.machine.kernels import matmul

S, A, B = axes(S=64, A=4, B=8)
X = oracle.integers(np.int32, 64, 8)


def refusal(kernel, *arguments):
    with pytest.raises(UndefinedValueError) as caught:
        Device(pe=1, check=True).launch(kernel, *arguments)
    return caught.value


def square_roots(relabel):
    @device(chip=1, pe=1)
    def kernel(ctx, x: Annotated[HbmTensor, f32, m[S, A]]):
        stream = ctx.main.begin(x.to_dm(ctx.tdma, m[1], S, A)).fetch(m[1], A).collect()
        narrow = stream.vector_init().vector_intra_slice_tag(TagMode.Zero).vector_narrow_trim()
        wide = narrow.vector_fp_unary(FpUnaryOp.Sqrt).vector_widen_pad()
        y = wide.vector_final().commit_trim(pad(A, 8)).commit()
        return y.reshape(m[1], S, B).to_hbm(ctx.tdma, m[S, B]) if relabel else y.to_hbm(ctx.tdma, m[S, A])

    return kernel


def test_the_lanes_that_widen_pad_adds_are_not_zeros_and_are_traced_to_it():
    x = np.full((64, 4), 9, np.float32)
    y = square_roots(relabel=True)(x)
    assert (y[:, :4] == 3).all()
    assert (y[:, 4:] != 0).all()
    error = refusal(square_roots(relabel=True), x)
    assert "vector_widen_pad()" in error.location.text
    assert "256 of the 512 live cells of the result are undefined, the first at S=0, B=4" in str(error)


def test_committed_padding_spoils_what_lay_under_it_and_nothing_else():
    (W,) = axes(W=16)

    @device(chip=1, pe=1)
    def kernel(ctx, x: Annotated[HbmTensor, i32, m[S, A]]):
        y = DmTensor.new(i32, m[1], S, W)
        y.memset(0, ctx.sub)
        stream = ctx.main.begin(x.to_dm(ctx.tdma, m[1], S, A)).fetch(m[1], A).collect()
        stream.commit_trim(pad(A, 8)).commit_view(y.reshape(m[1], S, pad(A, 16)))
        return y.to_hbm(ctx.tdma, m[S, W])

    y = kernel(X[:, :4])
    np.testing.assert_array_equal(y[:, :4], X[:, :4])
    assert y[:, 4:8].all()
    assert not y[:, 8:].any()
    assert "256 of the 1,024 live cells" in refusal(kernel, X[:, :4]).message


def test_padding_that_stays_padding_is_no_fault():
    run = Device(pe=1, check=True).launch(square_roots(relabel=False), np.full((64, 4), 9, np.float32))
    assert (run.outputs[0].numpy() == 3).all()


def test_a_ragged_contraction_is_defined():
    x, w = oracle.integers(np.int8, 3, 5, 51), oracle.integers(np.int8, 3, 3, 1, 51)
    run = Device(pe=1, check=True).launch(matmul(5, 51, lanes=3), x, w)
    np.testing.assert_array_equal(run.outputs[0].numpy(), oracle.contract("smk,snrk->smrn", x, w))


def test_the_guilty_tensor_is_found_among_innocent_ones():
    @device(chip=1, pe=1)
    def kernel(ctx, x: Annotated[HbmTensor, i32, m[S, B]]):
        dm = x.to_dm(ctx.tdma, m[1], S, B)
        padded = dm.to_dm(ctx.tdma, S, pad(B, 16))
        half = DmTensor.new(i32, m[1], S, B)
        dm.tile(0, B, 4).to_dm_view(ctx.tdma, half.tile(0, B, 4))
        return padded.to_hbm(ctx.tdma, m[S, B]), half.to_hbm(ctx.tdma, m[S, B])

    error = refusal(kernel, X)
    assert error.location.text.startswith("half = ")
    assert "of result 1" in error.message


@pytest.mark.parametrize(("op", "bound"), [(ClipBinaryOpI32.Max, 0), (ClipBinaryOpI32.Min, -2)], ids=str)
def test_a_clip_does_not_hide_it(op, bound):
    @device(chip=1, pe=1)
    def kernel(ctx):
        stream = ctx.main.begin(DmTensor.new(i32, m[1], S, B)).fetch(m[1], B).collect()
        clipped = stream.vector_init().vector_intra_slice_tag(TagMode.Zero).vector_clip(op, bound)
        return clipped.vector_final().commit_trim().commit().to_hbm(ctx.tdma, m[S, B])

    assert "DmTensor.new" in refusal(kernel).location.text


@pytest.mark.parametrize("resident", [False, True])
def test_an_arguments_padding_is_undefined(resident):
    @device(chip=1, pe=1)
    def kernel(ctx, x: Annotated[HbmTensor, i32, m[S, pad(A, 8)]]):
        return x.reshape(m[S, B]).to_hbm(ctx.tdma, m[S, B])

    card = Device(pe=1, check=True)
    with pytest.raises(UndefinedValueError, match="the HBM tensor x "):
        card.launch(kernel, card.upload(X[:, :4], i32, m[S, pad(A, 8)]) if resident else X[:, :4])


def test_a_refused_launch_leaves_a_written_argument_alone():
    @device(chip=1, pe=1)
    def kernel(ctx, x: Annotated[HbmTensor, i32, m[S, B]]):
        DmTensor.new(i32, m[1], S, B).to_hbm_view(ctx.tdma, x)

    x = X.copy()
    assert "argument `x`" in refusal(kernel, x).message
    np.testing.assert_array_equal(x, X)


def test_an_in_place_kernel_takes_effect_once():
    @device(chip=1, pe=1)
    def kernel(ctx, x: Annotated[HbmTensor, i32, m[S, B]]):
        stream = ctx.main.begin(x.to_dm(ctx.tdma, m[1], S, B)).fetch(m[1], B).collect()
        added = (
            stream.vector_init().vector_intra_slice_tag(TagMode.Zero).vector_clip(ClipBinaryOpI32.AddFxp, 1)
        )
        added.vector_final().commit_trim().commit().to_hbm_view(ctx.tdma, x)

    card = Device(pe=1, check=True)
    x = card.upload(X, i32, m[S, B])
    card.launch(kernel, x)
    np.testing.assert_array_equal(x.numpy(), X + 1)
