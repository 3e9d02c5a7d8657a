from typing import Annotated

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rngd_jit import Device, HbmTensor, LaneMode, axes, bf16, device, f8e4m3, f8e5m2, i4, i8, m, pad
from tests import oracle
from tests.machine.kernels import matmul


def check_matmul(rows, depth, lanes=8, reuse=1, slices=3, **options):
    x = oracle.integers(np.int8, slices, rows, depth)
    w = oracle.integers(np.int8, slices, lanes, reuse, depth, seed=1)
    y = matmul(rows, depth, lanes, reuse=reuse, slices=slices, **options)(x, w)
    np.testing.assert_array_equal(y, oracle.contract("smk,snrk->smrn", x, w), strict=True)


@pytest.mark.parametrize("packet", [32, 64])
@pytest.mark.parametrize("depth", [32, 64, 96, 256, 1000, 2048])
@pytest.mark.parametrize("rows", [1, 7, 33])
def test_int8_is_exact(rows, depth, packet):
    check_matmul(rows, depth, packet=packet)


@settings(max_examples=60)
@given(
    rows=st.integers(1, 9),
    depth=st.integers(1, 200),
    lanes=st.integers(1, 8),
    reuse=st.integers(1, 4),
    packet=st.sampled_from([32, 64]),
    slices=st.integers(1, 64),
)
def test_any_ragged_shape_is_exact(rows, depth, lanes, reuse, packet, slices):
    check_matmul(rows, depth, lanes, reuse, slices, packet=packet)


def test_most_negative_values_do_not_saturate():
    x, w = np.full((3, 5, 2048), -128, np.int8), np.full((3, 8, 1, 2048), -128, np.int8)
    assert (matmul(5, 2048)(x, w) == 2048 * 128 * 128).all()


@pytest.mark.parametrize("threads", [1, 2, 3, 7])
def test_all_slices_on_any_number_of_threads(threads):
    x, w = oracle.integers(np.int8, 512, 33, 256), oracle.integers(np.int8, 512, 8, 1, 256, seed=1)
    run = Device(threads=threads).launch(matmul(33, 256, slices=512, pe=8), x, w)
    np.testing.assert_array_equal(run.outputs[0].numpy(), oracle.contract("smk,snrk->smrn", x, w))


@pytest.mark.parametrize("depth", [64, 128, 201])
def test_int4_is_exact(depth):
    x, w = oracle.integers(np.int8, 3, 5, depth) >> 4, oracle.integers(np.int8, 3, 8, 2, depth, seed=1) >> 4
    y = matmul(5, depth, reuse=2, dtype=i4)(x, w)
    np.testing.assert_array_equal(y, oracle.contract("smk,snrk->smrn", x, w))


@pytest.mark.parametrize("packet", [32, 64])
@pytest.mark.parametrize(("rows", "depth", "lanes"), [(1, 64, 8), (5, 192, 8), (4, 77, 3)])
@pytest.mark.parametrize(
    ("dtype", "host"),
    [(bf16, ml_dtypes.bfloat16), (f8e4m3, ml_dtypes.float8_e4m3fn), (f8e5m2, ml_dtypes.float8_e5m2)],
)
def test_floats_are_summed_by_tree_then_in_time_order(dtype, host, rows, depth, lanes, packet):
    rng = np.random.default_rng(0)
    x = (rng.normal(size=(3, rows, depth)) * 4.0 ** rng.integers(-3, 3, depth)).astype(host)
    w = rng.normal(size=(3, lanes, 1, depth)).astype(host)
    y = matmul(rows, depth, lanes, packet, dtype=dtype)(x, w)
    expected = oracle.contract_floats(x, w[:, :, 0], tree=packet // x.itemsize)
    np.testing.assert_array_equal(y[:, :, 0], expected, strict=True)


@pytest.mark.parametrize("reuse", [2, 3, 4])
def test_floats_keep_that_order_under_a_time_broadcast(reuse):
    rng = np.random.default_rng(0)
    x, w = (rng.normal(size=shape).astype(ml_dtypes.bfloat16) for shape in ((3, 5, 96), (3, 8, reuse, 96)))
    y = matmul(5, 96, reuse=reuse, dtype=bf16)(x, w)
    for row in range(reuse):
        np.testing.assert_array_equal(y[:, :, row], oracle.contract_floats(x, w[:, :, row], tree=32))


S, M, N, K = axes(S=64, M=3, N=4, K=64)


def contraction(x_layout, fetch, outer, packet, time, mode, result):
    @device(chip=1, pe=1)
    def kernel(ctx, x: Annotated[HbmTensor, i8, m[S, M, K]], w: Annotated[HbmTensor, i8, m[S, N, K]]):
        w_dm = w.to_dm(ctx.tdma, m[1], S, m[N, K])
        w_trf = ctx.sub.begin(w_dm).fetch(N, K).collect().to_trf(N)
        stream = ctx.main.begin(x.to_dm(ctx.tdma, m[1], S, x_layout)).fetch(*fetch).collect()
        sums = stream.contract_outer(w_trf, *outer).contract_packet(packet).contract_time(time)
        return sums.contract_lane(mode).commit_trim().commit().to_hbm(ctx.tdma, result)

    return kernel


X, W = oracle.integers(np.int8, 64, 3, 64), oracle.integers(np.int8, 64, 4, 64, seed=1)


@pytest.mark.parametrize("mode", list(LaneMode))
@pytest.mark.parametrize("tree", [2, 4, 32, 64])
def test_a_shallow_tree_keeps_columns(mode, tree):
    kernel = contraction(m[M, K], (M, K), (M, K), K / tree, M, mode, m[S, M, N, K / tree])
    expected = oracle.contract("smct,snct->smnc", X.reshape(64, 3, -1, tree), W.reshape(64, 4, -1, tree))
    np.testing.assert_array_equal(kernel(X, W), expected)


@pytest.mark.parametrize("layout", [m[M, K], m[K / 32, M, K % 32], m[K / 8, M, pad(K % 8, 16)]], ids=str)
def test_the_summed_axis_may_be_outermost_and_scattered(layout):
    time = m[K / 32, M]
    kernel = contraction(layout, (time, K % 32), (time, K % 32), m[1], M, LaneMode.Interleaved, m[S, M, N])
    np.testing.assert_array_equal(kernel(X, W), oracle.contract("smk,snk->smn", X, W))


def test_time_may_sum_an_axis_that_the_weights_lack():
    kernel = contraction(m[M, K], (M, K), (M, K), m[1], m[1], LaneMode.Sequential, m[S, N])
    np.testing.assert_array_equal(kernel(X, W), oracle.contract("smk,snk->sn", X, W))


def test_summing_a_bare_broadcast_counts_every_copy():
    kernel = contraction(m[M, K], (M, K), (m[M, 5], K), m[1], M, LaneMode.Interleaved, m[S, M, N])
    np.testing.assert_array_equal(kernel(X, W), 5 * oracle.contract("smk,snk->smn", X, W))
