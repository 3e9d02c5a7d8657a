import numpy as np
import pytest

from rngd_jit import ArgumentError, bf16, f32, i8, i16, i32
from rngd_kernels import reduce
from tests.kernels.arrays import SHAPES, assert_rounded, checked, noise


@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize("dtype", [i8, i16, bf16, f32], ids=str)
@pytest.mark.parametrize("shape", [*SHAPES, (17001, 3), (2, 300001)], ids=str)
def test_sums(shape, dtype, axis):
    x = noise(shape, dtype)
    y = checked(reduce(*shape, axis=axis, dtype=dtype), x)
    if dtype.is_float:
        assert_rounded(y, x.astype(float).sum(axis), f32, atol=1e-3)
    else:
        np.testing.assert_array_equal(y, x.sum(axis, dtype=np.int32), strict=True)


@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize("dtype", [i32, f32], ids=str)
@pytest.mark.parametrize(("op", "sign"), [("max", -1), ("min", 1)])
def test_padding_is_never_the_extreme(op, sign, dtype, axis):
    x = sign * abs(noise((131, 301), dtype))
    y = checked(reduce(131, 301, op=op, axis=axis, dtype=dtype), x)
    np.testing.assert_array_equal(y, getattr(x, op)(axis), strict=True)


def test_integer_sums_saturate():
    assert reduce(1, 300, dtype=i32)(np.full((1, 300), 2**30)).tolist() == [2**31 - 1]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"op": "mean"}, "op must be one of"),
        ({"axis": 2}, "axis must be one of 0, 1"),
        ({"rows": 0, "axis": 0}, "rows must be a whole number"),
        ({"rows": 2**22 + 1, "axis": 0}, "rows is at most 4,194,304"),
        ({"cols": 2**25 + 1}, "cols is at most 33,554,432"),
    ],
)
def test_refusals(arguments, message):
    with pytest.raises(ArgumentError, match=message):
        reduce(**arguments)


@pytest.mark.parametrize("axis", [0, 1])
def test_cycles(axis, rngd_baseline):
    rngd_baseline.check(f"reduce-axis{axis}", reduce(axis=axis).estimate())
