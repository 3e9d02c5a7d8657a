import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rngd_jit.dtypes import i4, i8, i32
from rngd_jit.errors import Location
from rngd_jit.isa.memory import Buffer, Memory, View
from rngd_jit.isa.overlap import overlaps
from rngd_jit.mapping import Padding, axes, m, pad, resize

BUFFER = Buffer(0, Memory.DM, 4096, "buffer", Location("kernel.py", 1))


def box(shape, starts, lengths, dtype=i8):
    """A tile of a row-major tensor, and the set of its positions."""
    sides = axes(**{f"A{at}": size for at, size in enumerate(shape)})
    hidden = [pad(resize(side, n), side.size, Padding.Bottom) for side, n in zip(sides, lengths, strict=True)]
    window = tuple(slice(start, start + n) for start, n in zip(starts, lengths, strict=True))
    cells = np.arange(np.prod(shape)).reshape(shape)[window]
    return View(BUFFER, dtype, m[1], m[tuple(hidden)], int(cells.min())), set(cells.flat)


@st.composite
def two_tiles(draw):
    shape = draw(st.lists(st.integers(1, 6), min_size=1, max_size=4))
    dtype = draw(st.sampled_from([i4, i8, i32]))
    tiles = []
    for _ in range(2):
        lengths = [draw(st.integers(1, size)) for size in shape]
        starts = [draw(st.integers(0, size - n)) for size, n in zip(shape, lengths, strict=True)]
        tiles.append(box(shape, starts, lengths, dtype))
    return tiles


@settings(max_examples=400, derandomize=True, deadline=None)
@given(two_tiles())
def test_tiles_of_one_tensor_overlap_exactly_when_they_share_a_cell(tiles):
    (a, cells_a), (b, cells_b) = tiles
    assert overlaps(a, b) == overlaps(b, a) == bool(cells_a & cells_b)


def test_views_of_different_shapes_never_hide_a_shared_cell():
    rows = [box((4, 6), (r, c), (2, 2)) for r in range(3) for c in range(5)]
    others = [box((3, 8), (r, c), (2, 3)) for r in range(2) for c in range(6)]
    for (a, cells_a), (b, cells_b) in itertools.product(rows, others):
        assert overlaps(a, b) or not cells_a & cells_b


@pytest.mark.parametrize("kind", Padding)
def test_padding_is_touched_unless_it_is_bottom(kind):
    (A,) = axes(A=8)
    padded, beside = View(BUFFER, i8, m[1], pad(A, 16, kind)), View(BUFFER, i8, m[1], A, start=8)
    assert overlaps(padded, beside) == (kind is not Padding.Bottom)


def test_other_slices_and_other_buffers_are_apart():
    (A,) = axes(A=8)
    first = View(BUFFER, i8, pad(A, 64), A)
    assert overlaps(first, View(BUFFER, i8, pad(A, 64), A, first_unit=7))
    assert not overlaps(first, View(BUFFER, i8, pad(A, 64), A, first_unit=8))
    assert not overlaps(first, View(Buffer(1, Memory.DM, 8, "other", BUFFER.location), i8, pad(A, 64), A))


def test_types_of_different_widths_are_compared_in_bytes():
    words = View(BUFFER, i32, m[1], m[2])
    assert overlaps(words, View(BUFFER, i8, m[1], m[8], start=7))
    assert not overlaps(words, View(BUFFER, i8, m[1], m[8], start=8))
