import numpy as np
import pytest

from rngd_bench.cases import ContractionCase
from rngd_jit import ArgumentError, CapacityError, ConstraintError
from rngd_kernels.contraction import int8_contraction


def oracle(x, w):
    return np.einsum("smk,stnk->smtn", x.astype(np.int32), w.astype(np.int32))


@pytest.mark.parametrize(
    ("rows", "k", "options"),
    [
        (1, 32, {}),
        (7, 32, {"packet": 64}),
        (33, 64, {"packet": 32, "vector": True}),
        (5, 96, {"reuse": 3}),
        (5, 100, {}),
        (3, 33, {"packet": 32, "sweeps": 2}),
        (3, 256, {"reuse": 4, "sweeps": 2, "passes": 2, "vector": True}),
        (3, 2048, {"reuse": 4}),
        (3, 128, {"pe": 8}),
    ],
)
def test_values(rows, k, options):
    options = {"pe": 1, **options}
    slices, weight_rows = 64 * options["pe"], options.get("reuse", 1) * options.get("sweeps", 1)
    rng = np.random.default_rng(k)
    x = rng.integers(-128, 128, (slices, rows, k), dtype=np.int8)
    w = rng.integers(-128, 128, (slices, weight_rows, 8, k), dtype=np.int8)
    np.testing.assert_array_equal(int8_contraction(rows, k, **options)(x, w), oracle(x, w), strict=True)


def test_the_largest_products():
    x, w = np.full((64, 3, 2048), -128, np.int8), np.full((64, 1, 8, 2048), -128, np.int8)
    assert (int8_contraction(3, 2048, pe=1)(x, w) == 2048 * 128 * 128).all()


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"packet": 48}, ArgumentError, "32 or 64 bytes, not 48"),
        ({"passes": 0}, ArgumentError, "passes must be"),
        ({"k": "256"}, ArgumentError, "k must be"),
        ({"pe": 3}, ConstraintError, "pe=3"),
        ({"k": 1024}, CapacityError, "1,048,576"),
    ],
)
def test_refusals(options, error, message):
    with pytest.raises(error, match=message):
        int8_contraction(**options).trace()


def test_a_case_notices_one_wrong_value():
    case = ContractionCase(k=64, packet=64, reuse=2, fetched_rows=3)
    y = oracle(*case.arrays())
    assert case.is_correct(y)
    assert not case.is_correct(y[:-1])
    y[-1, -1, -1, -1] += 1
    assert not case.is_correct(y)
