import numpy as np
import pytest

from rngd_jit import ArgumentError, Device, axes, bf16, f8e4m3, f8e5m2, f32, i8, m
from rngd_kernels import gemm, gemv, quantised_linear

DTYPES = [i8, f8e4m3, f8e5m2, bf16]
PEAK_MAC_PER_NS = 512 * 512


def operand(shape, dtype, seed):
    """Floats are small whole numbers, so that their sums are exact in any order."""
    low, high = (-128, 128) if dtype == i8 else (-7, 8)
    return np.random.default_rng(seed).integers(low, high, shape, dtype=np.int8).astype(dtype.numpy)


def product(a, b):
    return a.astype(np.float64) @ b.astype(np.float64)


def checked(kernel, *arrays):
    return Device(check=True).launch(kernel, *arrays).outputs[0].numpy()


@pytest.mark.parametrize(
    ("dtype", "transposed_b"), [(i8, True), *zip(DTYPES, [False, True, True, False], strict=True)], ids=str
)
@pytest.mark.parametrize("sizes", [(1, 1, 1), (5, 1, 70), (3, 5, 7), (1, 300, 576), (101, 70, 300)], ids=str)
def test_gemm_of_ragged_sizes(sizes, dtype, transposed_b):
    rows, columns, depth = sizes
    a, b = operand((rows, depth), dtype, 0), operand((depth, columns), dtype, 1)
    y = gemm(*sizes, dtype, transposed_b=transposed_b)(a, b.T if transposed_b else b)
    assert y.dtype == (np.int32 if dtype == i8 else np.float32)
    np.testing.assert_array_equal(y, product(a, b))


@pytest.mark.parametrize("dtype", [i8, bf16], ids=str)
@pytest.mark.parametrize(
    "sizes", [(1000, 1030, 520), (9000, 33, 64), (2, 3000, 2100), (2, 20, 70_000)], ids=str
)
def test_gemm_in_many_tiles(sizes, dtype):
    rows, columns, depth = sizes
    a, b = operand((rows, depth), dtype, 0), operand((depth, columns), dtype, 1)
    np.testing.assert_array_equal(gemm(*sizes, dtype)(a, b), product(a, b))


@pytest.mark.parametrize("dtype", [i8, bf16], ids=str)
def test_sums_carry_over_when_k_outgrows_all_the_trfs(dtype):
    depth = (2 << 20) // dtype.nbytes(1) + 1
    w, x = operand((3, depth), dtype, 0), operand(depth, dtype, 1)
    np.testing.assert_array_equal(gemv(3, depth, dtype)(w, x), product(w, x))


@pytest.mark.parametrize("seed", range(12))
def test_gemm_of_random_sizes(seed):
    rng = np.random.default_rng(seed)
    rows, columns, depth = (2 ** rng.uniform(0, 11, 3)).astype(int)
    dtype, transposed_b = DTYPES[seed % 4], seed % 3 == 0
    a, b = operand((rows, depth), dtype, 0), operand((depth, columns), dtype, 1)
    y = gemm(rows, columns, depth, dtype, transposed_b=transposed_b)(a, b.T if transposed_b else b)
    np.testing.assert_array_equal(y, product(a, b))


def test_bf16_gemm_of_fractions():
    a, b = np.random.default_rng(0).standard_normal((2, 200, 200)).astype(bf16.numpy)
    np.testing.assert_allclose(gemm(200, 200, 200, bf16)(a, b), product(a, b), atol=1e-4)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize("sizes", [(1, 1), (577, 576), (3, 5000), (40_000, 9)], ids=str)
def test_gemv(sizes, dtype):
    w, x = operand(sizes, dtype, 0), operand(sizes[1], dtype, 1)
    np.testing.assert_array_equal(gemv(*sizes, dtype)(w, x), product(w, x))


@pytest.mark.parametrize("dtype", [i8, f8e4m3, bf16], ids=str)
def test_padding_never_reaches_a_result(dtype):
    a, b = operand((37, 601), dtype, 0), operand((601, 45), dtype, 1)
    np.testing.assert_array_equal(checked(gemm(37, 45, 601, dtype), a, b), product(a, b))
    np.testing.assert_array_equal(checked(gemv(37, 601, dtype), a, b[:, 0]), product(a, b[:, 0]))


def test_gemm_takes_and_gives_plain_row_major_arrays():
    M, N, K = axes(M=256, N=512, K=1024)
    a, b, dev = operand((256, 1024), i8, 0), operand((1024, 512), i8, 1), Device()
    (y,) = dev.launch(gemm(256, 512, 1024), dev.upload(a, i8, m[M, K]), dev.upload(b, i8, m[K, N])).outputs
    assert y.tobytes() == product(a, b).astype(np.int32).tobytes()


def requantised(x, w, bias, scale, zero_point, low):
    biased = np.clip(product(x, w.T) + bias, -(2**31), 2**31 - 1)
    scaled = (biased.astype(np.float32) * scale).astype(np.float64)
    return np.clip(np.trunc(scaled + np.copysign(0.5, scaled)) + zero_point, low, 127)


@pytest.mark.parametrize(("zero_point", "relu"), [(0, False), (-9, True)])
@pytest.mark.parametrize("sizes", [(1, 1, 1), (7, 45, 100), (130, 300, 1100)], ids=str)
def test_quantised_linear(sizes, zero_point, relu):
    rows, columns, depth = sizes
    x, w, rng = operand((rows, depth), i8, 0), operand((columns, depth), i8, 1), np.random.default_rng(2)
    bias = rng.integers(-50_000, 50_000, columns, dtype=np.int32)
    scale = rng.uniform(1e-4, 2e-3, columns).astype(np.float32)
    y = checked(quantised_linear(*sizes, zero_point=zero_point, relu=relu), x, w, bias, scale)
    assert y.dtype == np.int8
    np.testing.assert_array_equal(y, requantised(x, w, bias, scale, zero_point, zero_point if relu else -128))


def test_quantised_linear_rounds_ties_away_from_zero_and_saturates():
    x, w = np.int8([[1], [-1]]), np.int8([[5], [1], [1]])
    y = quantised_linear(2, 3, 1, zero_point=1)(x, w, [0, 2**31 - 1, -(2**31)], [0.5, 4.0, 4.0])
    assert y.tolist() == [[4, 127, -128], [-2, 127, -128]]


@pytest.mark.parametrize("transposed_b", [False, True])
def test_a_large_gemm_is_near_peak(transposed_b):
    timing = gemm(4096, 4096, 4096, transposed_b=transposed_b).estimate()
    contracting = sum(span.cycles for span in timing.spans if span.macs)
    assert timing.macs == 4096**3
    assert timing.macs / contracting > 0.9 * PEAK_MAC_PER_NS
    assert timing.mac_per_ns > 0.75 * PEAK_MAC_PER_NS


def test_a_large_gemv_takes_little_more_than_loading_its_weights():
    timing = gemv(16384, 8192).estimate()
    assert timing.cycles * 0.9 < 16384 * 8192 / 1294


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: gemm(0, 1, 1), "m must be a whole number"),
        (lambda: gemv(4, 2.5), "k must be a whole number"),
        (lambda: gemm(1, 1, 1, f32), "dtype must be one of i8"),
        (lambda: gemm(1, 1, 1, transposed_b="no"), "transposed_b must be one of"),
        (lambda: gemm(1 << 17, 1 << 17, 1), "HBM has"),
        (lambda: quantised_linear(1, 1, 1, zero_point=128), "from -128 to 127"),
        (lambda: quantised_linear(1, 1, 1 << 17), "at most 131,071"),
    ],
)
def test_bad_arguments_are_refused(build, message):
    with pytest.raises(ArgumentError, match=message):
        build()


def test_cycles(rngd_baseline):
    rngd_baseline.check("gemm-i8-4096", gemm(4096, 4096, 4096).estimate())
    rngd_baseline.check("gemm-bf16-1024", gemm(1024, 1024, 1024, bf16).estimate())
    rngd_baseline.check("gemv-i8-8192", gemv(8192, 8192).estimate())
    rngd_baseline.check("quantised_linear-512x4096x4096", quantised_linear(512, 4096, 4096).estimate())
