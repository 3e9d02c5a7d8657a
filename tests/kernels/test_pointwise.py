import math

import numpy as np
import pytest

from rngd_jit import ArgumentError, bf16, f32, i8, i32
from rngd_kernels import binary, gelu, swiglu, unary
from tests.kernels.arrays import SHAPES, assert_rounded, checked, noise

erf = np.vectorize(math.erf)
FUNCTIONS = {
    "exp": np.exp,
    "log": np.log,
    "sqrt": np.sqrt,
    "tanh": np.tanh,
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "erf": erf,
}
OPS = ["add", "subtract", "multiply", "maximum", "minimum"]


@pytest.mark.parametrize("dtype", [bf16, f32], ids=str)
@pytest.mark.parametrize("op", FUNCTIONS)
def test_unary(op, dtype):
    x = abs(noise((37, 101), dtype))
    assert_rounded(checked(unary(37, 101, op=op, dtype=dtype), x), FUNCTIONS[op](x.astype(float)), dtype)


@pytest.mark.parametrize(
    ("op", "dtype"), [(op, t) for op in OPS for t in (bf16, f32, i32)] + [("divide", f32)], ids=str
)
def test_binary_is_exact(op, dtype):
    a, b = noise((37, 101), dtype), noise((37, 101), dtype, 1)
    np.testing.assert_array_equal(checked(binary(37, 101, op=op, dtype=dtype), a, b), getattr(np, op)(a, b))


def test_a_matrix_of_several_tiles():
    a, b = noise((1501, 1499), i32), noise((1501, 1499), i32, 1)
    np.testing.assert_array_equal(binary(1501, 1499, dtype=i32)(a, b), a + b)


@pytest.mark.parametrize("dtype", [bf16, f32], ids=str)
@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_gelu(shape, dtype):
    x = noise(shape, dtype)
    exact = x.astype(float)
    assert_rounded(checked(gelu(*shape, dtype=dtype), x), exact * (1 + erf(exact / 2**0.5)) / 2, dtype)


@pytest.mark.parametrize("dtype", [bf16, f32], ids=str)
@pytest.mark.parametrize("shape", [*SHAPES, (1100, 1001)], ids=str)
def test_swiglu(shape, dtype):
    gate, up = noise(shape, dtype), noise(shape, dtype, 1)
    a, b = gate.astype(float), up.astype(float)
    assert_rounded(checked(swiglu(*shape, dtype=dtype), gate, up), a / (1 + np.exp(-a)) * b, dtype)


@pytest.mark.parametrize(
    ("factory", "arguments", "message"),
    [
        (unary, {"op": "cube"}, "op must be one of 'exp'"),
        (gelu, {"dtype": i8}, "dtype must be one of bf16, f32, not i8"),
        (swiglu, {"rows": 0}, "rows must be a whole number"),
        (binary, {"cols": 2.0}, "cols must be a whole number"),
        (binary, {"op": "divide", "dtype": i32}, "op for i32 must be one of"),
    ],
)
def test_refusals(factory, arguments, message):
    with pytest.raises(ArgumentError, match=message):
        factory(**arguments)


@pytest.mark.parametrize("factory", [unary, binary, gelu, swiglu])
def test_cycles(factory, rngd_baseline):
    rngd_baseline.check(factory.__name__, factory().estimate())
