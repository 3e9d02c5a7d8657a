"""The transpose engine."""

import numpy as np
import pytest

from rngd_jit import ConstraintError, MappingError, axes, bf16, f32, i4, i8, i16, i32, m, pad
from rngd_jit.isa.stages import Transpose
from tests.language.streaming import one_pass, positions
from tests.language.tracing import S, flits, refused, traced

A, B, C, D, E, W = axes(A=4, B=2, C=8, D=3, E=8, W=16)


@pytest.mark.parametrize(
    ("dtype", "rows", "gathered", "columns"),
    [
        (i8, 8, 1, 8),
        (i8, 8, 2, 8),
        (i8, 8, 4, 8),
        (i8, 3, 1, 5),
        (i16, 4, 2, 8),
        (i8, 8, 1, 16),
        (i8, 5, 2, 11),
        (i16, 4, 2, 16),
        (i16, 3, 1, 9),
        (i32, 2, 4, 8),
        (i32, 2, 1, 3),
    ],
)
def test_each_matrix_is_turned(dtype, rows, gathered, columns):
    R, G, K = axes(R=rows, G=gathered, K=columns)
    word, packet = dtype.elements(8), pad(K, 8 if columns <= 8 else 16)

    def body(ctx, x):
        stream = ctx.main.begin(x).fetch(m[D, R, G], packet).collect()
        return stream.transpose(packet=pad(R, 4 * word)).commit_trim().commit()

    x = np.random.default_rng(0).integers(-128, 128, (64, 3, rows, gathered, columns))
    got = positions(one_pass(dtype, S, m[D, R, G, packet], body), x, dtype.numpy)
    expected = x.reshape(64, 3, rows, -1).swapaxes(2, 3)
    np.testing.assert_array_equal(got.reshape(64, 3, -1, word)[..., :rows], expected)


def test_four_bit_matrices():
    (R,) = axes(R=16)

    def body(ctx, x):
        return ctx.main.begin(x).fetch(R, W).collect().transpose(W).commit_trim().commit()

    x = np.random.default_rng(0).integers(-8, 8, (64, 16, 16))
    np.testing.assert_array_equal(one_pass(i4, S, m[R, W], body)(x).astype(int), x.swapaxes(1, 2))


def test_after_a_cast():
    def body(ctx, x):
        return ctx.main.begin(x).fetch(C, E).collect().cast(i8).transpose(E).commit_trim().commit()

    x = np.random.default_rng(0).integers(-128, 128, (64, 8, 8))
    np.testing.assert_array_equal(
        positions(one_pass(i32, S, m[C, E], body), x, np.int8), x.mT.reshape(64, -1)
    )


@pytest.mark.parametrize(
    ("dtype", "time", "packet", "new_time", "rows", "shape"),
    [
        (i8, m[A, C, B], E, m[A, B, E], C, (8, 16, 16, 16)),
        (i8, A, pad(B, 8), B, A, (4, 8, 2, 4)),
        (i8, A, pad(B, 8), pad(B, 8), A, (4, 8, 8, 4)),
        (i8, m[C, B], pad(D, 8), m[B, D], C, (8, 16, 6, 16)),
        (i8, m[A, pad(1, 2)], E, m[pad(1, 2), E], A, (4, 16, 16, 8)),
        (i8, pad(m[A, B], 16), C, m[pad(1, 2), C], m[A, B], (8, 8, 8, 8)),
        (i8, m[A, C], W, m[A, W], C, (8, 16, 16, 8)),
        (bf16, m[A, B], W, m[B, W], A, (4, 32, 32, 8)),
        (i8, C, pad(E, 16), E, C, (8, 8, 8, 8)),
        (bf16, m[1], C, C, m[1], (1, 8, 8, 1)),
        (bf16, C, pad(1, 4), C / 4, C % 4, (4, 8, 1, 4)),
        (f32, m[A, B], E, m[A, E], B, (2, 8, 8, 2)),
    ],
)
def test_the_matrix_follows_from_the_mappings(dtype, time, packet, new_time, rows, shape):
    def body(ctx):
        stream = flits(ctx.main, dtype, time, packet)
        stream.transpose(new_time, pad(rows, dtype.elements(32))).commit_trim().commit()

    stage = traced(body)[0].stage(Transpose)
    assert (stage.in_rows, stage.in_cols, stage.out_rows, stage.in_flits) == shape


@pytest.mark.parametrize(
    ("dtype", "time", "packet", "asked", "error", "phrase"),
    [
        (i8, A, m[B, W], (m[B, W], pad(A, 32)), ConstraintError, "first 16 i8 elements"),
        (i4, A, m[B, W], (m[B, W], pad(A, 64)), ConstraintError, "first 16 i4 elements"),
        (i8, m[C, A], W, (m[A, W], pad(C, 32)), MappingError, "at most 32 columns"),
        (bf16, C, E, (E, pad(C, 16)), ConstraintError, "at most 4 rows"),
        (i8, C, E, (E, C), ConstraintError, "a flit of 32"),
        (i8, m[B, C], E, (m[C, E], pad(B, 32)), MappingError, "at most 32 columns"),
        (i8, m[A, D], E, (m[D, E], pad(A, 32)), MappingError, "cannot turn"),
        (i8, m[D, C], E, (m[E, D], pad(C, 32)), MappingError, "time m[D, E], packet m[C # 32]"),
        (i8, C, E, (E % 4, pad(C, 32)), MappingError, "time m[E], packet m[C # 32]"),
        (i8, C, E, (), MappingError, "several ways"),
        (i8, C, E, ("E",), MappingError, "expected a mapping"),
    ],
)
def test_refused(dtype, time, packet, asked, error, phrase):
    refused(lambda ctx: flits(ctx.main, dtype, time, packet).transpose(*asked), error, phrase)
