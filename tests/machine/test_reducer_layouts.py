"""Reductions whose padding lies in awkward places."""

import numpy as np
import pytest

from rngd_jit import ConstraintError, IntraSliceReduceOpI32, TagMode, axes, m, pad
from tests.machine.vector_kernels import run, same

S, A, B, T, W, X, R = axes(S=64, A=6, B=2, T=4, W=8, X=3, R=14)


def greatest(axis):
    def body(stream):
        narrow = stream.vector_intra_slice_tag(TagMode.Zero).vector_narrow_split()
        return narrow.vector_intra_slice_reduce(IntraSliceReduceOpI32.Max, axis).vector_widen_concat()

    return body


def negative(*shape):
    return np.random.default_rng(0).integers(-999, 0, shape, dtype=np.int32)


def test_the_default_trim_keeps_a_result_in_each_half_of_a_flit_movable():
    x = negative(64, 6, 2, 4)
    same(run(greatest(T), x, m[S, A, B, T], S, A, m[B, T], m[S, A, B]), x.max(3))


def over(slice, time):
    return run(greatest(R), negative(3, 14, 8), m[X, R, W], slice, time, W, m[slice, W])


HIGH, LOW = pad(R, 16) / 4, pad(R, 16) % 4


def test_a_ragged_axis_may_share_the_slices_with_an_axis_of_any_size():
    x = negative(3, 14, 8)
    expected = np.stack([x[:, start : start + 4].max(1) for start in range(0, 14, 4)], axis=1)
    same(over(pad(m[X, HIGH], 64), LOW), expected)
    same(over(pad(m[HIGH, pad(X, 4)], 64), LOW), expected.transpose(1, 0, 2))


@pytest.mark.parametrize(("in_slices", "time"), [(HIGH, LOW), (LOW, HIGH)])
def test_a_ragged_axis_in_the_slices_must_be_whole_bits_of_their_number(in_slices, time):
    with pytest.raises(ConstraintError, match="a size and a stride that are powers of two"):
        over(pad(m[in_slices, X], 64), time)
