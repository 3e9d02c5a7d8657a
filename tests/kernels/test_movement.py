import numpy as np
import pytest

from rngd_jit import ArgumentError, bf16, f8e4m3, f32, i4, i8, u8
from rngd_kernels import copy, transpose
from tests.kernels.arrays import SHAPES, checked, noise

CASES = [(shape, dtype) for shape in SHAPES for dtype in (i8, bf16, f32)] + [((9, 7), u8), ((9, 7), f8e4m3)]


@pytest.mark.parametrize(("shape", "dtype"), CASES, ids=str)
def test_copy(shape, dtype):
    x = noise(shape, dtype)
    np.testing.assert_array_equal(checked(copy(*shape, dtype=dtype), x), x, strict=True)


@pytest.mark.parametrize(
    ("shape", "dtype"), [*CASES, ((1100, 1030), f32), ((3, 33000), f32), ((33000, 3), f32)], ids=str
)
def test_transpose(shape, dtype):
    x = noise(shape, dtype)
    np.testing.assert_array_equal(checked(transpose(*shape, dtype=dtype), x), x.T, strict=True)


@pytest.mark.parametrize("factory", [copy, transpose])
def test_refusals(factory):
    with pytest.raises(ArgumentError, match="cols must be a whole number"):
        factory(4, -1)
    with pytest.raises(ArgumentError, match=r"dtype must be one of .*, not i4"):
        factory(dtype=i4)


@pytest.mark.parametrize("factory", [copy, transpose])
def test_cycles(factory, rngd_baseline):
    rngd_baseline.check(factory.__name__, factory().estimate())
