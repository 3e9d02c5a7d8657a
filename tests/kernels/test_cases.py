import numpy as np
import pytest

from rngd_bench.cases import vector
from rngd_bench.cases.case import random_array
from rngd_bench.cases.contraction import Shape, contraction_case
from rngd_jit import bf16, f8e5m2, i4


@pytest.mark.parametrize("dtype", [i4, f8e5m2, bf16])
def test_narrow_types_hold_small_whole_numbers(dtype):
    array = random_array(dtype, (7, 99), seed=0)
    assert (array.dtype, array.shape) == (dtype.numpy, (7, 99))
    assert np.unique(array.astype(np.float32)).tolist() == list(range(-8, 8))


def test_one_wrong_value_or_shape_is_noticed():
    case = contraction_case(Shape(bf16, k=64, rows=3, lanes=2, reuse=2))
    y = case.kernel()(*case.arrays())
    assert case.is_correct(y)
    assert not case.is_correct(y[:-1])
    y[-1, -1, -1, -1] += 1
    assert not case.is_correct(y)


def test_a_tolerance_is_relative():
    (case,) = (case for case in vector.suite() if case.tolerance)
    y = np.exp(*case.arrays())
    assert case.is_correct(np.nextafter(y, 0))
    y.flat[y.argmin()] *= 1.00001
    assert not case.is_correct(y)
