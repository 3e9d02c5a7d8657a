"""Every change of type in the fetch adapter, the cast engine and the commit adapter."""

import numpy as np
import pytest

from rngd_jit import (
    ConstraintError,
    MappingError,
    axes,
    bf16,
    f4e2m1,
    f8e4m3,
    f8e5m2,
    f32,
    i4,
    i8,
    i16,
    i32,
    m,
    pad,
)
from rngd_jit.isa.stages import Fetch, Write
from tests import oracle_casts as oracle
from tests.language.streaming import one_pass
from tests.language.tracing import S, dm, flits, refused, traced

A, B, C = axes(A=4, B=8, C=64)


def converted(dtype, values, steps, width=64, queue="main"):
    """The values after `steps`, which take a fetched stream as far as its commit."""
    Row, Column = axes(Row=-(-len(values) // (64 * width)), Column=width)
    kernel = one_pass(
        dtype,
        S,
        m[Row, Column],
        lambda ctx, x: steps(getattr(ctx, queue).begin(x).fetch(Row, Column)).commit(),
    )
    return kernel(np.resize(values, (64, Row.size, width))).reshape(-1)[: len(values)]


def every_code(dtype):
    return np.arange(1 << dtype.bits).astype(f"u{dtype.nbytes(1)}").view(dtype.numpy)


def assert_same_floats(got, expected):
    with np.errstate(invalid="ignore"):
        got = got.astype(np.float64)
    np.testing.assert_array_equal(got, expected)
    numbers = ~np.isnan(expected)
    np.testing.assert_array_equal(np.signbit(got[numbers]), np.signbit(expected[numbers]))


@pytest.mark.parametrize("queue", ["main", "sub"])
@pytest.mark.parametrize("dtype", [i4, i8, i16, i32])
def test_fetch_cast_widens_every_integer(dtype, queue):
    half = 1 << min(dtype.bits, 16) - 1
    values = np.arange(-half, half)
    got = converted(dtype, values, lambda x: x.fetch_cast(i32).collect().commit_trim(), queue=queue)
    assert got.dtype == np.int32
    np.testing.assert_array_equal(got, values)


@pytest.mark.parametrize("dtype", [f8e4m3, f8e5m2, bf16])
def test_fetch_cast_widens_every_float(dtype):
    got = converted(dtype, every_code(dtype), lambda x: x.fetch_cast(f32).collect().commit_trim())
    assert_same_floats(got, oracle.flushed(oracle.decode(dtype.name)))


@pytest.mark.parametrize("then_cast", [False, True])
@pytest.mark.parametrize(("old", "new"), [(f4e2m1, f8e4m3), (f4e2m1, f8e5m2), (f8e4m3, bf16), (f8e5m2, bf16)])
def test_table_lookup_decodes_every_code(old, new, then_cast):
    def steps(x):
        x = x.fetch_table_lookup(new)
        return (x.fetch_cast(f32) if then_cast else x).collect().commit_trim()

    got = converted(old, every_code(old), steps)
    assert got.dtype == (f32 if then_cast else new).numpy
    assert_same_floats(got, oracle.decode(old.name))


@pytest.mark.parametrize("dtype", [i8, i16])
def test_cast_keeps_the_low_bits(dtype):
    values = np.concatenate([np.arange(-70_000, 70_000), [-(2**31), 2**31 - 1]])
    got = converted(i32, values, lambda x: x.collect().cast(dtype).commit_trim())
    half = 1 << dtype.bits - 1
    np.testing.assert_array_equal(got, (values + half) % (2 * half) - half)


def test_cast_to_i4_keeps_the_low_bits():
    values = np.concatenate([np.arange(-500, 500), [-(2**31), 2**31 - 1]])
    got = converted(i32, values, lambda x: x.collect().cast(i4).commit_trim(), width=8)
    np.testing.assert_array_equal(got.astype(int), (values + 8) % 16 - 8)


@pytest.mark.parametrize(
    ("dtype", "steps"),
    [
        (f8e4m3, lambda x: x.collect().cast(f8e4m3).commit_trim()),
        (f8e5m2, lambda x: x.collect().cast(f8e5m2).commit_trim()),
        (bf16, lambda x: x.collect().cast(bf16).commit_trim()),
        (bf16, lambda x: x.fetch_cast(bf16).collect().commit_trim()),
        (bf16, lambda x: x.collect().commit_trim().commit_cast(bf16)),
    ],
)
def test_narrowing_at_every_value_and_tie(dtype, steps):
    values = oracle.rounding_edges(dtype.name)
    assert_same_floats(converted(f32, values, steps), oracle.narrow(values, dtype.name))


def test_relu_clears_negatives_and_keeps_nan():
    values = oracle.rounding_edges("bf16")
    got = converted(f32, values, lambda x: x.collect().commit_trim().commit_cast_relu(bf16))
    rounded = oracle.narrow(values, "bf16")
    assert_same_floats(got, np.where(rounded <= 0, 0.0, rounded))


@pytest.mark.parametrize(
    ("queue", "dtype", "step", "elements"),
    [
        ("main", i8, lambda x: x.fetch_cast(i32), 8),
        ("main", i8, lambda x: x.fetch_cast(i8), 32),
        ("main", f32, lambda x: x.fetch_cast(bf16), 8),
        ("main", f4e2m1, lambda x: x.fetch_table_lookup(f8e4m3), 32),
        ("sub", bf16, lambda x: x.fetch_cast(f32), 4),
        ("sub", i4, lambda x: x.fetch_cast(i32), 8),
    ],
)
def test_what_one_read_becomes_fits_a_flit(queue, dtype, step, elements):
    (instruction,) = traced(
        lambda ctx: step(getattr(ctx, queue).begin(dm(dtype, C)).fetch(1, C)).collect().commit_trim().commit()
    )
    assert instruction.stage(Fetch).access == elements


def test_commit_cast_writes_half_as_much():
    (instruction,) = traced(lambda ctx: flits(ctx.main, f32, B, A).commit_trim().commit_cast().commit())
    assert (instruction.target.dtype, instruction.target.buffer.nbytes) == (bf16, 64)
    assert instruction.stage(Write).access == 4


def test_cast_occupies_the_vector_engine_and_commit_cast_does_not():
    def vector_cycles(steps):
        kernel = one_pass(
            f32, S, m[A, B], lambda ctx, x: steps(ctx.main.begin(x).fetch(A, B).collect()).commit()
        )
        return kernel.estimate().busy["vector"]

    assert vector_cycles(lambda x: x.cast(bf16).commit_trim()) > 0
    assert vector_cycles(lambda x: x.commit_trim().commit_cast()) == 0


def fetched(ctx, dtype):
    return ctx.main.begin(dm(dtype, C)).fetch(1, C)


@pytest.mark.parametrize(
    ("body", "error", "phrase"),
    [
        (lambda ctx: fetched(ctx, f8e4m3).fetch_cast(bf16), ConstraintError, "Use fetch_table_lookup"),
        (lambda ctx: fetched(ctx, f32).fetch_cast(f8e4m3), ConstraintError, "Use cast"),
        (lambda ctx: fetched(ctx, i8).fetch_cast(i16), ConstraintError, "cannot turn i8 into i16"),
        (lambda ctx: fetched(ctx, i8).fetch_cast("i32"), ConstraintError, "of type DType"),
        (lambda ctx: fetched(ctx, f4e2m1).fetch_table_lookup(bf16), ConstraintError, "f4e2m1 to f8e4m3"),
        (lambda ctx: fetched(ctx, bf16).fetch_cast(f32).fetch_table_lookup, ConstraintError, "cannot follow"),
        (lambda ctx: flits(ctx.main, bf16, A, B).cast(f32), ConstraintError, "Use fetch_cast"),
        (lambda ctx: flits(ctx.main, i32, A, B).cast(bf16), ConstraintError, "cannot turn i32 into bf16"),
        (lambda ctx: flits(ctx.main, i32, A, B).cast(i8, pad(B, 16)), MappingError, "must be m[B # 32]"),
        (lambda ctx: flits(ctx.sub, f32, A, B).commit_trim().commit_cast(), ConstraintError, "only Main"),
        (
            lambda ctx: flits(ctx.sub, f32, A, B).commit_trim().commit_cast_relu(),
            ConstraintError,
            "only Main",
        ),
        (lambda ctx: flits(ctx.main, i32, A, B).commit_trim().commit_cast(i8), ConstraintError, "Use cast"),
        (lambda ctx: flits(ctx.main, f32, A, B % 2).commit_cast, ConstraintError, "commit_trim"),
        (
            lambda ctx: flits(ctx.main, f32, A, B % 2).commit_trim().commit_cast(),
            ConstraintError,
            "is 8 B; give commit_trim a packet of 4",
        ),
    ],
)
def test_refused(body, error, phrase):
    refused(body, error, phrase)
