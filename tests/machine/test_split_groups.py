"""Seeded transposes and rings that cut across a padded group. NumPy follows them position by position."""

import random
from typing import Annotated

import numpy as np
import pytest

import rngd_jit as rj
from rngd_jit import HbmTensor, axes, device, i4, i8, i16, i32, m, pad, resize
from tests import oracle

ONE = pad(1, 64)


def up(count, unit):
    return count + -count % unit


def grow(cells, length):
    """Pads the first dimension with NaN."""
    return np.concatenate([cells, np.full((length - len(cells), *cells.shape[1:]), np.nan)])


def group(rng, values, unit):
    """`m[A, B]` with padding after each row and at the end; and `values[a, b]` at its positions."""
    A, B = axes(A=values.shape[0], B=values.shape[1])
    row = B.size + rng.choice([0, 1, 2, 3, 5])
    size = up(A.size * row, unit)
    rows = np.concatenate([grow(each, row) for each in values])
    return pad(m[A, pad(B, row)], size), grow(rows, size)


def raw(ctx, tensor, slice):
    (Position,) = axes(Position=tensor.element.size)
    return tensor.reshape(m[1], slice, Position).to_hbm(ctx.tdma, m[slice, Position])


@pytest.mark.parametrize("seed", range(150))
def test_a_transpose(seed):
    rng = random.Random(seed)
    held, dtype = rng.choice([(i4, i4), (i8, i8), (i16, i16), (i32, i32), (i32, i8), (i32, i4)])
    word = dtype.elements(8)
    width, read = max(word, 8), max(held.elements(8), 8)
    x = oracle.integers(np.int8, rng.choice([2, 3, 5, 7]), rng.choice([2, 3, 5, 6]), 5, seed=seed) // 16
    (E,) = axes(E=5)
    if in_time := rng.random() < 0.6:
        time, cells = group(rng, x, rng.choice([1, 2, 4, 8]))
        packet, element, cells = pad(E, read), m[time, pad(E, read)], grow(cells.T, read).T
    else:
        whole, cells = group(rng, x, read)
        time, packet, element = m[whole / read, E], whole % read, m[E, whole]
        cells, x = cells.reshape(-1, read, 5).swapaxes(1, 2).reshape(-1, read), x.transpose(2, 0, 1)
    if (copies := rng.choice([1, 1, 2, 3])) > 1:
        time, cells = m[time, copies], cells.repeat(copies, axis=0)
    shapes = [(r, g) for r in range(1, word + 1) for g in (1, 2, 4) if g * width <= 32]
    rows, gathered = rng.choice([(r, g) for r, g in shapes if time.size % (r * g) == 0])
    rest, inner = time.split(gathered)
    outer, turned = rest.split(rows)
    columns, cells = pad(packet, width), grow(cells.T, width).T.reshape(outer.size, rows, gathered, width)
    trim = rng.choice(["none", "each packet", "the row"]) if in_time else "none"
    if trim == "each packet":
        columns, cells = E, cells[..., :5]
    kept = gathered * columns.size - (width - 5 if trim == "the row" else 0)
    expected = cells.reshape(outer.size, rows, -1)[..., :kept].swapaxes(1, 2)

    @device(pe=1)
    def kernel(ctx, x: Annotated[HbmTensor, held, element]):
        stream = ctx.main.begin(x.to_dm(ctx.tdma, m[1], ONE, element)).fetch(time, packet).collect()
        stream = stream if held is dtype else stream.cast(dtype)
        stream = stream.transpose(m[outer, resize(m[inner, columns], kept)], pad(turned, 4 * word))
        return raw(ctx, stream.commit_trim(resize(stream.packet, word)).commit(), ONE)

    got, live = kernel(x).astype(float).reshape(outer.size, kept, word)[..., :rows], ~np.isnan(expected)
    np.testing.assert_array_equal(got[live], expected[live])


def test_a_transposed_group_is_stored_to_the_mapping_that_it_came_from():
    A, B, E = axes(A=7, B=5, E=8)
    time = pad(m[A, pad(B, 7)], 56)  # whose normal form has no group: m[A # 8, B # 7]

    @device(pe=1)
    def kernel(ctx, x: Annotated[HbmTensor, i32, m[time, E]]):
        stream = ctx.main.begin(x.to_dm(ctx.tdma, m[1], ONE, x.element)).fetch(time, E).collect()
        return stream.transpose(packet=pad(time % 2, 8)).commit_trim().commit().to_hbm(ctx.tdma, m[E, time])

    x = oracle.integers(np.int32, 7, 5, 8)
    got = rj.Device(pe=1, check=True).launch(kernel, x).outputs[0].numpy()
    np.testing.assert_array_equal(got, x.transpose(2, 0, 1))


def test_a_commit_writes_each_copy_inside_a_padded_group():
    B, E = axes(B=2, E=8)

    @device(pe=1)
    def kernel(ctx, x: Annotated[HbmTensor, i8, m[B, E]]):
        stream = ctx.main.begin(x.to_dm(ctx.tdma, m[1], ONE, x.element)).fetch(m[B, 3], E).collect()
        return raw(ctx, stream.transpose(E, pad(m[B, 3], 32)).commit_trim().commit(), ONE)

    x = oracle.integers(np.int8, 2, 8)
    np.testing.assert_array_equal(kernel(x).reshape(8, 8)[:, :6], x.T.repeat(3, axis=1))


@pytest.mark.filterwarnings("ignore:.*reduces the innermost slices", "ignore:.*reduces nothing")
@pytest.mark.parametrize("seed", range(60))
def test_a_ring(seed):
    rng = random.Random(seed)
    x = oracle.integers(np.int16, rng.choice([2, 3, 5]), rng.choice([2, 3, 5, 6]), 8, seed=seed)
    (W,) = axes(W=8)
    slice, cells = group(rng, x, 64)
    ring = rng.choice([2, 4, 8, 16])
    (Ring,) = axes(Ring=64 // ring)

    @device(pe=1)
    def kernel(ctx, x: Annotated[HbmTensor, i32, m[slice, W]]):
        stream = ctx.main.begin(x.to_dm(ctx.tdma, m[1], slice, W)).fetch(1, W).collect().vector_init()
        sums = stream.vector_inter_slice_reduce(rj.InterSliceReduceOpI32.Add, m[slice / ring, pad(1, ring)])
        return raw(ctx, sums.vector_final().commit_trim().commit(), m[Ring, pad(1, ring)])

    rings = cells.reshape(-1, ring, 8)
    live = ~np.isnan(rings).all(axis=(1, 2))
    np.testing.assert_array_equal(kernel(x)[live], np.nansum(rings, axis=1)[live])


def test_a_ring_whose_second_half_always_starts_on_a_hole_is_whole():
    A, B, W = axes(A=2, B=2, W=8)
    slice = pad(m[A, pad(B, 7)], 64)  # 0, 1, 7 and 8 are live

    @device(pe=1)
    def kernel(ctx, x: Annotated[HbmTensor, i32, m[A, B, W]]):
        stream = ctx.main.begin(x.to_dm(ctx.tdma, m[1], slice, W)).fetch(1, W).collect().vector_init()
        sums = stream.vector_inter_slice_reduce(rj.InterSliceReduceOpI32.Add, m[slice / 4, pad(1, 4)])
        return sums.vector_final().commit_trim().commit().to_hbm(ctx.tdma, m[slice / 4, W])

    x = oracle.integers(np.int16, 2, 2, 8).astype(np.int32)
    stored = np.frombuffer(rj.Device(pe=1).launch(kernel, x).outputs[0].tobytes(), np.int32).reshape(-1, 8)
    np.testing.assert_array_equal(stored[:3], [x[0].sum(0), x[1, 0], x[1, 1]])
