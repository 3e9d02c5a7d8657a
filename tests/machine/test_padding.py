"""Padding that no bound of a loop nest describes must still stay out of sums, and be zero where declared."""

from typing import Annotated

import numpy as np
import pytest

import rngd_jit as rj
from rngd_jit import HbmTensor, LaneMode, Padding, axes, bf16, device, i8, i32, m, pad

M, A, B, N = axes(M=2, A=7, B=6, N=8)
Holed = pad(m[A, pad(B, 9)], 64)
"""Flits and slices cut across its rows, each of which ends in padding."""
RNG = np.random.default_rng(0)


def run(kernel, *arrays):
    return rj.Device(pe=1, check=True).launch(kernel, *arrays).outputs[0].numpy()


@pytest.mark.parametrize(("dtype", "flit"), [(i8, 32), (bf16, 16)])
@pytest.mark.parametrize("over_slices", [False, True])
def test_a_contraction_leaves_out_the_padding_inside_a_split_group(dtype, flit, over_slices):
    one = pad(1, 64)
    slices, row = (pad(Holed / flit, 64), Holed % flit) if over_slices else (one, Holed)

    @device(pe=1)
    def kernel(ctx, x: Annotated[HbmTensor, dtype, m[M, Holed]], w: Annotated[HbmTensor, dtype, m[N, Holed]]):
        trf = ctx.sub.begin(w.to_dm(ctx.tdma, m[1], slices, m[N, row])).fetch(N, row).collect().to_trf(N)
        stream = ctx.main.begin(x.to_dm(ctx.tdma, m[1], slices, m[M, row])).fetch(
            m[row / flit, M], row % flit
        )
        sums = stream.collect().contract_outer(trf).contract_packet(m[1]).contract_time(M)
        sums = sums.contract_lane(LaneMode.Interleaved)
        if over_slices:
            add = rj.InterSliceReduceOpI32.Add if dtype == i8 else rj.InterSliceReduceOpF32.Add
            sums = sums.vector_init().vector_inter_slice_reduce(add, one).vector_final()
        return sums.commit_trim().commit().to_hbm(ctx.tdma, m[M, N])

    x, w = RNG.integers(-9, 9, (2, 7, 6)), RNG.integers(-9, 9, (8, 7, 6))
    np.testing.assert_array_equal(run(kernel, x, w), np.einsum("mab,nab->mn", x, w))


def test_a_ring_leaves_out_the_padding_inside_a_split_group():
    (Column,) = axes(Column=6)

    @device(pe=1)
    def kernel(ctx, x: Annotated[HbmTensor, i32, Holed]):
        stream = ctx.main.begin(x.to_dm(ctx.tdma, m[1], pad(Holed / 8, 64), Holed % 8)).fetch(m[1], Holed % 8)
        sums = (
            stream.collect().vector_init().vector_inter_slice_reduce(rj.InterSliceReduceOpI32.Add, pad(1, 64))
        )
        y = sums.vector_final().commit_trim(Holed % 8).commit()
        return y.reshape(m[1], pad(1, 64), pad(Column, 8)).to_hbm(ctx.tdma, Column)

    x = RNG.integers(-99, 99, (7, 6))
    cells = np.append(np.pad(x, ((0, 0), (0, 3))), 0).reshape(8, 8)
    np.testing.assert_array_equal(run(kernel, x), cells.sum(axis=0)[:6])


def test_a_slice_whose_first_cell_is_padding_still_runs():
    @device(pe=1)
    def kernel(ctx, x: Annotated[HbmTensor, i32, Holed]):
        stream = ctx.main.begin(x.to_dm(ctx.tdma, m[1], pad(Holed / 8, 64), Holed % 8)).fetch(m[1], Holed % 8)
        return stream.collect().commit_trim().commit().to_hbm(ctx.tdma, Holed)

    x = RNG.integers(-99, 99, (7, 6))
    np.testing.assert_array_equal(run(kernel, x), x)


def test_a_group_with_padding_between_its_pieces_is_written_and_read_again():
    both = m[M, A]

    @device(pe=1)
    def kernel(ctx, x: Annotated[HbmTensor, i32, m[M, A, N]]):
        stream = ctx.main.begin(x.to_dm(ctx.tdma, m[1], pad(1, 64), x.element)).fetch(both, N).collect()
        time, packet = m[both / 2, N], pad(both % 2, 8)
        y = stream.transpose(time, packet).commit_trim(packet).commit(m[N, both / 2, packet])
        y = ctx.main.begin(y).fetch(m[N, both / 2], packet).collect().commit_trim().commit()
        return y.to_hbm(ctx.tdma, m[N, M, A])

    x = RNG.integers(-99, 99, (2, 7, 8))
    np.testing.assert_array_equal(run(kernel, x), x.transpose(2, 0, 1))


def test_a_scatter_into_a_new_tensor_zeros_a_ragged_edge():
    Rows, Key, Odd, Wide = axes(Rows=6, Key=4, Odd=13, Wide=16)
    row = pad(Odd, 16, Padding.Zero)
    split = m[row / 8, Rows, row % 8]

    @device(pe=1)
    def kernel(ctx, x: Annotated[HbmTensor, i8, m[Key, row]], index: Annotated[HbmTensor, i32, Key]):
        out = HbmTensor.new(i8, split)
        x.to_dm(ctx.tdma, m[1], pad(Key, 64), row).dma_scatter(index, out)
        return out.reshape(m[Wide / 8, Rows, Wide % 8])

    x, rows = RNG.integers(-99, 99, (4, 13)), np.array([5, 0, 2, 3])
    np.testing.assert_array_equal(kernel(x, rows * 8).T[rows], np.pad(x, ((0, 0), (0, 3))))


def test_a_64_byte_packet_that_is_half_padding_reads_rows_of_32_bytes():
    (K,) = axes(K=32)

    @device(pe=1)
    def kernel(ctx, x: Annotated[HbmTensor, i8, m[M, K]], w: Annotated[HbmTensor, i8, m[N, B, K]]):
        x, w = (tensor.to_dm(ctx.tdma, m[1], pad(1, 64), tensor.element) for tensor in (x, w))
        trf = ctx.sub.begin(w).fetch(m[N, B], K).collect().to_trf(N)
        products = ctx.main.begin(x).fetch(M, pad(K, 64)).collect().contract_outer(trf, m[M, B], pad(K, 64))
        sums = products.contract_packet(m[1]).contract_time(m[M, B]).contract_lane(LaneMode.Interleaved)
        return sums.commit_trim().commit().to_hbm(ctx.tdma, m[M, B, N])

    x, w = RNG.integers(-99, 99, (2, 32)), RNG.integers(-99, 99, (8, 6, 32))
    np.testing.assert_array_equal(run(kernel, x, w), np.einsum("mk,nbk->mbn", x, w))
