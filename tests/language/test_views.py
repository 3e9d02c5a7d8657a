import numpy as np
import pytest

from rngd_jit import (
    ConstraintError,
    DmTensor,
    HbmTensor,
    KernelWarning,
    MappingError,
    Padding,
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
    resize,
    u8,
)
from tests.language.tracing import S, dm, refused, traced
from tests.oracle_dma import kernel_of, same, sample

A, B, C, P, Q, Two, Odd = axes(A=4, B=32, C=128, P=8, Q=8, Two=2, Odd=5)


def hbm(element, dtype=i8):
    return HbmTensor.new(dtype, element)


@pytest.mark.parametrize("holes", [Padding.Top, Padding.Bottom, None])
def test_tiles_rotate_a_row(holes):
    def body(ctx, x):
        source, target = x.to_dm(ctx.tdma, m[1], S, m[A, B]), dm(i32, m[A, B])
        for start, length, to in ((0, 26, 6), (26, 6, 0)):
            element = holes and m[A, pad(resize(B, length), 32, holes)]
            part = source.view().tile(start, B, length, element)
            part.to_dm_view(ctx.tdma, target.view_mut().tile(to, B, length, element))
        return target.to_hbm(ctx.tdma, m[S, A, B])

    x = sample(i32, 64, 4, 32)
    same(kernel_of(body, (i32, m[S, A, B]))((x,)), np.roll(x, 6, axis=2))


def test_a_tile_declares_the_holes_of_its_kind_of_view():
    def body(ctx):
        assert hbm(m[A, B]).view().tile(1, A, 1).element == m[pad(1, 4), B]
        assert hbm(m[A, B]).tile(1, A, 1).element == m[pad(1, 4, Padding.Bottom), B]
        assert dm(i8, B).view().slice_tile(8, S, 8).slice == pad(S % 8, 64)

    assert not traced(body)


@pytest.mark.parametrize("dtype", [i4, bf16])
def test_nested_tiles_add_their_starts(dtype):
    def body(ctx, x):
        half = x.tile(16, B, 16)
        return half.tile(4, pad(resize(B, 16), 32), 6).tile(1, A, 2), x.tile(1, B / 16, 1).tile(3, B % 16, 1)

    x = sample(dtype, 4, 32)
    block, column = kernel_of(body, (dtype, m[A, B]))((x,))
    same(block, x[1:3, 20:26])
    same(column, x[:, 19])


def test_the_last_tile_of_a_padded_axis_takes_in_its_padding():
    Rows = pad(Odd, 6)

    def body(ctx, x):
        out = hbm(m[Rows, B])
        for start in (0, 3):
            loaded = x.tile(start, Rows, 3).to_dm(ctx.tdma, m[1], pad(resize(Odd, 3), 64), B)
            loaded.to_hbm_view(ctx.tdma, out.tile(start, Rows, 3))
        return out

    x = sample(i8, 5, 32)
    same(kernel_of(body, (i8, m[Rows, B]))((x,)), x)
    refused(lambda ctx: hbm(m[Rows, B]).tile(4, Rows, 3), MappingError, "lies outside")
    refused(lambda ctx: hbm(m[Odd, B]).tile(3, Rows, 3), MappingError, "lies outside")
    refused(lambda ctx: hbm(B).tile(0, B, 8).tile(4, pad(B % 8, 32), 8), MappingError, "lies outside")


@pytest.mark.filterwarnings("ignore:.*is a slice_tile")
def test_spatial_tiles_move_between_chips_clusters_and_slices():
    Chip, Cluster, Row = axes(Chip=2, Cluster=2, Row=256)

    def body(ctx, x):
        whole = x.to_dm(ctx.tdma, Cluster, Row, P)
        part = whole.chip_tile(1, Chip, 1).cluster_tile(1, Cluster, 1, pad(1, 2)).slice_tile(100, Row, 7)
        passed = ctx.main.begin(part).fetch(m[1], P).collect().commit_trim().commit()
        passed.to_dm_view(
            ctx.tdma, whole.chip_tile(0, Chip, 1).cluster_tile(1, Cluster, 1).slice_tile(3, Row, 7)
        )
        return whole.to_hbm(ctx.tdma, m[Cluster, Row, P]), x.chip_tile(1, Chip, 1).to_hbm(ctx.tdma, x.element)

    x = sample(i32, 2, 2, 256, 8)
    moved, second = kernel_of(body, (i32, Chip, m[Cluster, Row, P]), chip=2, pe=8)((x,))
    expected = x.copy()
    expected[0, 1, 3:10] = x[1, 1, 100:107]
    same(moved, expected)
    same(second, x[1])


def test_one_of_several_copies_is_a_tile():
    def body(ctx, x):
        return x.to_dm(ctx.tdma, m[1], m[64], B).slice_tile(63, m[64], 1).to_hbm(ctx.tdma, B)

    x = sample(i8, 32)
    same(kernel_of(body, (i8, B))((x,)), x)


def test_reshape_relabels_bytes():
    def body(ctx, x):
        loaded = x.reshape(m[S, A, B]).to_dm(ctx.tdma, m[1], S, m[A, B])
        row = loaded.tile(3, A, 1).reshape(m[1], m[P, Q], m[pad(1, 4), Two, C % 16])
        return loaded.reshape(m[1], m[P, Q], C).to_hbm(ctx.tdma, m[Q, P, C]), row.to_hbm(
            ctx.tdma, m[P, Q, Two, C % 16]
        )

    x = sample(i8, 64, 128)
    whole, row = kernel_of(body, (i8, m[S, C]))((x,))
    same(whole, x.reshape(8, 8, 128).transpose(1, 0, 2))
    same(row, x[:, 96:].reshape(8, 8, 2, 16))


def test_holes_stay_holes_through_a_reshape():
    def body(ctx):
        tensor = dm(i8, m[A, B])
        first, second = (tensor.tile(n, A, 1).reshape(m[1], S, pad(C % 32, 128)) for n in (0, 1))
        first.to_dm_view(ctx.tdma, second)

    assert [move.target.offset for move in traced(body)] == [32]


def test_pad_and_unpad_keep_the_cells():
    def body(ctx, x):
        loaded = x.pad(pad(Odd, 16)).to_dm(ctx.tdma, m[1], S, pad(Odd, 16))
        return loaded.unpad(Odd).pad(pad(Odd, 6)).to_hbm(ctx.tdma, m[S, Odd])

    x = sample(i8, 5)
    same(kernel_of(body, (i8, Odd))((x,)), np.tile(x, (64, 1)))


@pytest.mark.parametrize(
    ("dtype", "value"),
    [
        *((i4, -8), (i8, np.int64(-1)), (u8, 255), (i16, 300), (i32, -(2**31)), (i4, i4.numpy.type(3))),
        *((f4e2m1, -1.5), (f8e4m3, 448), (f8e5m2, -np.inf), (f8e4m3, np.nan), (bf16, 0.1)),
        *((f32, 3.4028235e38), (bf16, bf16.numpy.type(3))),
    ],
)
@pytest.mark.filterwarnings("ignore:.*no memset of f4e2m1")
def test_memset_replaces_every_cell(dtype, value):
    def body(ctx, x):
        loaded = x.to_dm(ctx.tdma, m[1], S, B)
        loaded.view_mut().memset(value, ctx.sub)
        return loaded.to_dm(ctx.tdma, pad(S / 2, 64), m[S % 2, B]).to_hbm(ctx.tdma, m[S, B])

    same(kernel_of(body, (dtype, m[S, B]))((sample(dtype, 64, 32),)), np.full((64, 32), value, dtype.numpy))


def test_memset_of_a_tile_leaves_the_rest_and_is_doubtful():
    def body(ctx, x):
        loaded = x.to_dm(ctx.tdma, m[1], S, m[A, B])
        loaded.tile(8, B, 16).memset(7, ctx.sub)
        return loaded.to_hbm(ctx.tdma, m[S, A, B])

    x = sample(i8, 64, 4, 32)
    with pytest.warns(KernelWarning, match="whole tensor"):
        y = kernel_of(body, (i8, m[S, A, B]))((x,))
    x[..., 8:24] = 7
    same(y, x)


def commit_into(element):
    def body(ctx):
        stream = ctx.main.begin(dm(i8, B)).fetch(m[1], B).collect().commit_trim()
        stream.commit_view(DmTensor.new(i8, m[1], S, element).tile(0, P, 1))

    return body


def test_a_packet_is_not_committed_across_the_holes_of_a_tile():
    assert len(traced(commit_into(m[P, B]))) == 1
    refused(commit_into(m[B, P]), MappingError, "transpose", "m[B", "1 #{!} 8")


def shift_by(distance):
    def body(ctx):
        tensor = dm(i8, m[A, B])
        tensor.tile(0, B, 16).to_dm_view(ctx.tdma, tensor.tile(distance, B, 16))

    return body


def test_tiles_of_one_tensor_may_not_meet_and_start_on_a_word():
    assert len(traced(shift_by(16))) == 1
    refused(shift_by(8), ConstraintError, "that it also reads")
    refused(shift_by(4), ConstraintError, "start the tile at a multiple of 8")


@pytest.mark.parametrize(
    ("body", "error", "phrase"),
    [
        (lambda ctx: hbm(B).tile(25, B, 8), MappingError, "has 32 positions"),
        (lambda ctx: hbm(B).tile(-1, B, 8), MappingError, "lies outside"),
        (lambda ctx: hbm(B).tile(0, B, 0), MappingError, "lies outside"),
        (lambda ctx: hbm(B).tile(0, B, 8).tile(4, B % 8, 8), MappingError, "has 8 positions"),
        (lambda ctx: hbm(B).tile(0, A, 1), MappingError, "does not hold it"),
        (lambda ctx: hbm(B).tile(B, 0, 8), ConstraintError, "comes before its Index"),
        (lambda ctx: hbm(B).tile(0, B, 8.0), ConstraintError, "whole number, not 8.0"),
        (lambda ctx: hbm(B).tile(0, B, 8, B % 8), MappingError, "must be m[B % 8 # 32]"),
        (lambda ctx: hbm(B).tile(0, B, 8, pad(B % 8, 32, Padding.Zero)), MappingError, "must be"),
        (lambda ctx: dm(i8, B).slice_tile(0, S, 8, S), MappingError, "Slice must be m[S % 8 # 64]"),
        (lambda ctx: dm(i8, B).cluster_tile(0, S, 8), MappingError, "does not hold it"),
        (lambda ctx: dm(i8, B).tile(0, S, 8), MappingError, "does not hold it"),
        (lambda ctx: dm(i8, B).view().tile(0, B, 8).view_mut(), ConstraintError, "read-only"),
        (lambda ctx: hbm(B).reshape(C), MappingError, "keeps its 32 positions, but m[C] has 128"),
        (lambda ctx: hbm(B).reshape(B, chip=Two), MappingError, "Chip keeps its 1"),
        (lambda ctx: dm(i8, B).reshape(m[1], B, S), MappingError, "Slice keeps its 64"),
        (lambda ctx: dm(i8, B).reshape(m[1], S, S % 32), MappingError, "appears twice"),
        (lambda ctx: hbm(B).tile(8, B, 8).reshape(B), MappingError, "position 39 of a tensor that has 32"),
        (lambda ctx: hbm(B).pad(pad(B, 128)).reshape(C), MappingError, "position 127"),
        (lambda ctx: hbm(B).pad(pad(B, 64)).reshape(pad(B, 64, Padding.Zero)), MappingError, "position 63"),
        (lambda ctx: dm(i8, B).slice_tile(1, S, 8).reshape(m[1], S, B), MappingError, "position 64"),
        (lambda ctx: hbm(m[A, B]).pad(m[A, pad(B, 64)]), MappingError, "is m[A # 8, B]"),
        (lambda ctx: hbm(B).pad(pad(B, 64, Padding.Zero)), MappingError, "is m[B # 64]"),
        (lambda ctx: hbm(pad(B, 64)).pad(B), MappingError, "use unpad"),
        (lambda ctx: hbm(B).pad(pad(B, 64)).view_mut(), ConstraintError, "read-only"),
        (lambda ctx: dm(i8, B).unpad(B % 16), MappingError, "only the padding"),
        (lambda ctx: dm(i8, B).memset(128, ctx.sub), ConstraintError, "from -128 to 127, not 128"),
        (lambda ctx: dm(i8, B).memset(1.0, ctx.sub), ConstraintError, "whole number"),
        (lambda ctx: dm(i8, B).memset(True, ctx.sub), ConstraintError, "not True"),
        (lambda ctx: dm(f32, B).memset("1", ctx.sub), ConstraintError, "takes a number"),
        (lambda ctx: dm(f32, B).memset(10**400, ctx.sub), ConstraintError, "takes a number"),
        (lambda ctx: dm(f32, B).memset(np.ones(2), ctx.sub), ConstraintError, "takes a number"),
        (lambda ctx: dm(f8e4m3, B).memset(500.0, ctx.sub), ConstraintError, "-448 to 448"),
        (lambda ctx: dm(f8e4m3, B).memset(np.inf, ctx.sub), ConstraintError, "not inf"),
        (lambda ctx: dm(f4e2m1, B).memset(np.nan, ctx.sub), ConstraintError, "not nan"),
        (lambda ctx: dm(i4, Odd).memset(0, ctx.sub), ConstraintError, "not 2.5 B"),
        (lambda ctx: dm(i8, B).tile(0, B, 4).memset(0, ctx.sub), ConstraintError, "multiple of 8 B"),
        (lambda ctx: dm(i8, B).memset(0, ctx.main), ConstraintError, "ctx.sub, not ctx.main"),
        (lambda ctx: dm(i8, B).view().memset(0, ctx.sub), ConstraintError, "read-only"),
    ],
)
def test_refused(body, error, phrase):
    refused(body, error, phrase)
