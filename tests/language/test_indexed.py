import numpy as np
import pytest

from rngd_jit import (
    ArgumentError,
    CapacityError,
    ConstraintError,
    Device,
    HbmTensor,
    KernelWarning,
    MappingError,
    Padding,
    axes,
    bf16,
    i4,
    i8,
    i32,
    m,
    pad,
)
from tests.language.tracing import S, dm, refused, traced
from tests.oracle_dma import kernel_of, same, sample

K, D, G, H, Two, Odd = axes(K=150, D=16, G=128, H=3, Two=2, Odd=5)


def picks(rows, *shape):
    return np.random.default_rng(1).integers(0, rows, shape, dtype=np.int32)


@pytest.mark.parametrize("dtype", [i4, bf16, i32])
@pytest.mark.parametrize("scaled", [True, False])
@pytest.mark.parametrize("count", [128, 101])
def test_gather(dtype, scaled, count):
    (N,) = axes(N=count)
    Rows = pad(N, 128)

    def body(ctx, table, index):
        if scaled:
            rows = table.dma_gather_scaled(index, m[1], Rows / 2, m[Rows % 2, D])
        else:
            staged = index.to_dm(ctx.tdma, m[1], pad(Rows / 32, 64), Rows % 32)
            rows = table.dma_gather_unscaled(staged, m[1], Rows / 2, m[Rows % 2, D])
        return rows.to_hbm(ctx.tdma, m[N, D])

    table, index = sample(dtype, 150, 16), picks(150, count)
    scale = 2 * dtype.bits if scaled else 1
    same(kernel_of(body, (dtype, m[K, D]), (i32, Rows))((table, index * scale)), table[index])


def test_gather_whose_index_has_the_table_s_own_axis():
    def body(ctx, pool, index):
        rows = pool.dma_gather_scaled(index, m[1], m[D, S % 4], m[H, S / 4])
        return rows.to_hbm(ctx.tdma, m[D, H, S])

    pool, index = sample(i8, 16, 3, 64), picks(16, 16)
    same(kernel_of(body, (i8, m[D, H, S % 4, S / 4]), (i32, D))((pool, index * 192)), pool[index])


def test_gather_from_a_tile_on_each_chip_with_a_batch_axis():
    def body(ctx, table, index):
        rows = table.tile(50, K, 100).dma_gather_scaled(index.tile(64, G, 64), m[1], G % 64, m[H, D])
        return rows.to_hbm(ctx.tdma, m[H, G % 64, D])

    table, index = sample(i8, 2, 3, 150, 16), picks(100, 2, 3, 128)
    with pytest.warns(KernelWarning, match="only a whole tensor"):
        got = kernel_of(body, (i8, Two, m[H, K, D]), (i32, Two, m[H, G]), chip=2)((table, index * 16))
    same(got, np.take_along_axis(table[:, :, 50:], index[:, :, 64:, None], axis=2))


def scatter_kernel(dtype, key=G):
    def body(ctx, rows, index, cache):
        rows.to_dm(ctx.tdma, m[1], G / 2, m[G % 2, D]).dma_scatter(index, cache, key)

    return kernel_of(body, (dtype, m[G, D]), (i32, G), (dtype, m[K, D]))


@pytest.mark.parametrize(("dtype", "key"), [(i4, G), (bf16, None)])
def test_scatter_keeps_other_rows_and_the_last_of_those_that_collide(dtype, key):
    rows, index, cache = sample(dtype, 128, 16), picks(150, 128), sample(dtype, 150, 16, seed=2)
    expected = cache.copy()
    for row, at in zip(rows, index, strict=True):
        expected[at] = row
    scatter_kernel(dtype, key)((rows, index * 2 * dtype.bits, cache))
    same(cache, expected)


def test_scatter_of_one_row_that_slices_share_and_a_gather_of_it():
    def body(ctx, row, at, cache):
        row.to_dm(ctx.tdma, m[1], m[D, 4], m[Two]).dma_scatter(at, cache, m[1])
        return cache.dma_gather_scaled(at, m[1], pad(1, 64), m[D, Two]).to_hbm(ctx.tdma, m[D, Two])

    row, cache = sample(i32, 16, 2), np.zeros((150, 16, 2), np.int32)
    same(kernel_of(body, (i32, m[D, Two]), (i32, m[1]), (i32, m[K, D, Two]))((row, 9 * 128, cache)), row)
    same(cache[9], row)
    assert not np.delete(cache, 9, axis=0).any()


def test_scatter_into_a_new_tensor_has_its_zero_padding():
    Row, (Wide,) = pad(Odd, 8, Padding.Zero), axes(Wide=8)

    def body(ctx, rows, index):
        out = HbmTensor.new(i8, m[K, Row])
        rows.to_dm(ctx.tdma, m[1], S, Row).dma_scatter(index, out)
        return out.reshape(m[K, Wide])

    rows, index = sample(i8, 64, 5), np.arange(64)[::-1] * 2
    out = kernel_of(body, (i8, m[S, Row]), (i32, S))((rows, index * 8))
    same(out[index], np.pad(rows, ((0, 0), (0, 3))))


@pytest.mark.parametrize("bad", [-16, 150 * 16, 17, 2**31 - 16])
def test_a_bad_index_leaves_host_arrays_alone_and_the_device_usable(bad):
    kernel, card = scatter_kernel(i8), Device(pe=1)
    rows, index, cache = sample(i8, 128, 16), np.arange(128) * 16, np.zeros((150, 16), np.int8)
    with pytest.raises(ArgumentError, match=f"holds {bad:,}.*16 B, from 0 to 2,384") as caught:
        card.launch(kernel, (rows, np.where(index == 1600, bad, index), cache))
    assert "dma_scatter" in caught.value.location.text
    assert not cache.any()
    card.launch(kernel, (rows, index, cache))
    same(cache[:128], rows)


def test_a_row_number_out_of_range():
    def body(ctx, table, index):
        staged = index.to_dm(ctx.tdma, m[1], G / 2, G % 2)
        return table.dma_gather_unscaled(staged, m[1], G / 2, m[G % 2, D]).to_hbm(ctx.tdma, m[G, D])

    with pytest.raises(ArgumentError, match=r"holds 150.*row numbers from 0 to 149"):
        kernel_of(body, (i8, m[K, D]), (i32, G))((sample(i8, 150, 16), np.arange(23, 151)))


def unscaled(each):
    (N,) = axes(N=each)
    return lambda ctx: HbmTensor.new(i8, m[K, D]).dma_gather_unscaled(dm(i32, N), m[1], S, m[N, D])


def test_an_unscaled_index_fits_the_spm():
    assert [move.kind for move in traced(unscaled(16))] == ["to_spm", "gather"]
    refused(unscaled(17), CapacityError, "4,096 B", "4,352 B", "dma_gather_scaled")


def gather(table, element, index=S, dtype=i32):
    return lambda ctx: HbmTensor.new(i8, table).dma_gather_scaled(
        HbmTensor.new(dtype, index), m[1], S, element
    )


def scatter(element, index, output, key):
    return lambda ctx: dm(i8, element).dma_scatter(HbmTensor.new(i32, index), HbmTensor.new(i8, output), key)


@pytest.mark.parametrize(
    ("body", "error", "phrase"),
    [
        (gather(m[K, D], D, dtype=i8), ConstraintError, "takes i32, not i8"),
        (gather(m[K, D], D, index=m[S, H]), MappingError, "lacks H"),
        (gather(m[K, H, D], D), MappingError, "leaves m[K, H]"),
        (gather(D, D), MappingError, "none is left"),
        (gather(m[K / 2, D, K % 2], D), ConstraintError, "evenly spaced"),
        (gather(m[K, Odd], pad(Odd, 8)), ConstraintError, "multiple of 8 B, not 5 B"),
        (lambda ctx: HbmTensor.new(i8, K).dma_gather_scaled(dm(i32, H), m[1], S, D), ConstraintError, "Hbm"),
        (scatter(D, G, m[K, D], S), MappingError, "lacks G"),
        (scatter(D, S, m[K, D], G), MappingError, "the source's Slice and Element"),
        (scatter(m[H, D], S, m[K, D], m[S, H]), MappingError, "wholly in the index"),
        (scatter(m[H, D], S, m[K, D], S), MappingError, "would drop H"),
        (scatter(D, S, m[K, 2, D], S), MappingError, "does not replicate"),
        (lambda ctx: dm(i8, D).dma_scatter_unscaled(dm(i32, H), None), ConstraintError, "use dma_scatter"),
    ],
)
def test_refused(body, error, phrase):
    refused(body, error, phrase)


def test_the_index_lies_on_the_table_s_chips():
    def body(ctx):
        HbmTensor.new(i8, m[K, D], chip=Two).dma_gather_scaled(HbmTensor.new(i32, S), m[1], S, D)

    with pytest.raises(MappingError, match="Chip mapping"):
        traced(body, chip=2, pe=1)
