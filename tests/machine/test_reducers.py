import numpy as np
import pytest

from rngd_jit import (
    BitReq,
    Branched,
    Cmp,
    FpUnaryOp,
    FxpBinaryOp,
    InterSliceReduceOpF32,
    InterSliceReduceOpI32,
    IntraSliceReduceOpF32,
    IntraSliceReduceOpI32,
    Mapping,
    TagGuard,
    TagMode,
    axes,
    m,
    pad,
)
from tests import oracle_vector as oracle
from tests.machine.vector_kernels import A, S, W, run, same

INTRA = [*IntraSliceReduceOpI32, *IntraSliceReduceOpF32]
INTER = [*InterSliceReduceOpI32, *InterSliceReduceOpF32]
AddSat, Max = IntraSliceReduceOpI32.AddSat, IntraSliceReduceOpI32.Max
Add = InterSliceReduceOpI32.Add


def data(op, *shape):
    if type(op).__name__.endswith("I32"):
        return oracle.samples(np.int32, *shape)
    x = oracle.samples(np.float32, *shape)
    x.flat[::97] = np.resize(oracle.FLOAT_EDGES, x.flat[::97].size)
    return x


def narrow(stream, tag=TagMode.Zero):
    return stream.vector_intra_slice_tag(tag).vector_narrow_split()


@pytest.mark.parametrize("op", INTRA, ids=str)
def test_a_reduction_in_time_goes_in_order(op):
    x = data(op, 64, 6, 8)
    y = run(
        lambda s: narrow(s).vector_intra_slice_reduce(op, A).vector_widen_concat(),
        x,
        m[S, A, W],
        S,
        A,
        W,
        m[S, W],
    )
    same(y, oracle.fold(op.name, x, 1))


@pytest.mark.parametrize("size", [2, 6, 18, 32])
@pytest.mark.parametrize("op", INTRA, ids=str)
def test_a_reduction_of_packets_is_a_tree_that_leaves_padding_out(op, size):
    (R,) = axes(R=size)
    padded = pad(R, size + -size % 8)
    x = data(op, 64, 6, size)

    def body(stream):
        return narrow(stream).vector_intra_slice_reduce(op, R, A, pad(1, 4)).vector_widen_pad()

    y, expected = (
        run(body, x, m[S, A, R], S, m[A, padded / 8], padded % 8, m[S, A]),
        oracle.fold(op.name, x, 2, True),
    )
    same(y, expected)


def test_padding_stays_out_after_a_function_that_has_no_identity():
    (R,) = axes(R=10)

    def body(stream):
        stream = narrow(stream).vector_fp_unary(FpUnaryOp.Exp)
        return (
            stream.vector_intra_slice_reduce(IntraSliceReduceOpF32.Add, R)
            .vector_fp_div(10)
            .vector_widen_pad()
        )

    x = oracle.samples(np.float32, 64, 10) % 4
    np.testing.assert_allclose(run(body, x, m[S, R], S, 1, pad(R, 16), S), np.exp(x).mean(1), rtol=1e-6)


@pytest.mark.parametrize(
    ("size", "slice", "time"),
    [
        (10, "X, 1 # 4", "R # 12 / 4, B, R # 12 % 4"),
        (11, "X, R # 16 / 4", "B, R # 16 % 2, R # 16 / 2 % 2"),
        (13, "X, R # 16 % 4", "R # 16 / 4 % 2, R # 16 / 8, B"),
        (5, "X, R # 8 / 2", "R # 8 % 2, B"),
        (21, "X, R # 32 / 8", "R # 32 % 8, B"),
        (23, "X, 1 # 4", "B, R # 32 % 8, R # 32 / 8"),
    ],
)
def test_both_reducers_on_a_ragged_axis(size, slice, time):
    X, B, R = named = axes(X=16, B=3, R=size)

    def body(stream):
        stream = narrow(stream).vector_intra_slice_reduce(Max, R).vector_widen_concat()
        return stream.vector_inter_slice_reduce(InterSliceReduceOpI32.Max, m[X, pad(1, 4)])

    x = -np.abs(oracle.samples(np.int32, 16, 3, size, 8))  # below any zero or poison that leaked in
    slice, time = Mapping.parse(slice, *named), Mapping.parse(time, *named)
    if slice == m[X, pad(1, 4)]:
        with pytest.warns(match="reduces nothing"):
            y = run(body, x, m[X, B, R, W], slice, time, W, m[X, B, W])
    else:
        y = run(body, x, m[X, B, R, W], slice, time, W, m[X, B, W])
    same(y, x.max(2))


def test_a_result_has_the_tag_of_its_last_live_element():
    (R,) = axes(R=10)
    negative = TagGuard.matches([BitReq.One, *[BitReq.Ignore] * 3])

    def body(stream):
        stream = narrow(stream, TagMode.Comparison([Cmp.Less(0), *[Cmp.False_] * 3]))
        stream = stream.vector_intra_slice_reduce(IntraSliceReduceOpF32.Max, R, A)
        return stream.vector_fp_div(Branched.imm(negative, -2)).vector_widen_pad()

    x = oracle.samples(np.float32, 64, 6, 10)
    y = run(body, x, m[S, A, R], S, A, pad(R, 16), m[S, A])
    same(y, np.where(x[..., -1] < 0, x.max(2) / -2, x.max(2)))


@pytest.mark.parametrize("size", [2, 5, 64])
@pytest.mark.parametrize("op", INTER, ids=str)
def test_a_ring_is_reduced_in_slice_order(op, size):
    ring = 1 << (size - 1).bit_length()
    X, R = axes(X=64 // ring, R=size)
    x = data(op, X.size, size, 6, 8)
    y = run(
        lambda s: s.vector_inter_slice_reduce(op, m[X, pad(1, ring)]),
        x,
        m[X, R, A, W],
        m[X, pad(R, ring)],
        A,
        W,
        m[X, A, W],
    )
    same(y, oracle.fold(op.name, x, 1))


X, R, V, Y = axes(X=8, R=8, V=4, Y=2)


@pytest.mark.parametrize(
    "slots", [m[V, Y], m[Y, V % 2, V / 2], m[pad(1, 2), Y, V / 2], m[Y, pad(1, 4)]], ids=str
)
def test_freed_slices_take_padding_copies_and_digits_of_time(slots):
    def body(stream):
        stream = stream.vector_inter_slice_reduce(Add, m[X, slots])
        tagged = stream.vector_intra_slice_tag(TagMode.Comparison([Cmp.Less(0)] * 4))
        return tagged.vector_fxp(FxpBinaryOp.MulInt, Branched.imm(TagGuard.matches([BitReq.One] * 4), -1))

    x = oracle.samples(np.int32, 8, 8, 4, 6, 8)
    y = run(body, x, m[X, R, V, A, W], m[X, R], m[A / 2, V, A % 2], W, m[Y, X, V, A, W])
    same(y, np.stack([np.abs(x.sum(1, dtype=np.int32))] * 2))
