"""Elementwise kernels."""

from collections.abc import Callable
from functools import partial
from typing import Annotated, cast

from rngd_jit import Context, DType, HbmTensor, Kernel, bf16, device, i32, m

from . import ops
from ._common import check_choice, factory
from ._matrices import axes_for
from ._vector import FLOATS
from .ops.elementwise import FLOAT_OPS, FUNCTIONS, INTEGER_OPS


@factory
def unary(rows: int = 4096, cols: int = 4096, *, op: str = "exp", dtype: DType = bf16) -> Kernel:
    """A kernel for `op(x)`, with exp, log, sqrt, tanh, sigmoid, erf, gelu or silu, in bf16 or f32."""
    check_choice("op", op, FUNCTIONS)
    check_choice("dtype", dtype, FLOATS)
    Matrix = m[axes_for(rows, cols)]

    @device()
    def elementwise(ctx: Context, x: Annotated[HbmTensor, dtype, Matrix]) -> HbmTensor:
        return cast(HbmTensor, ops.unary(ctx, x, op, out=Matrix))

    return elementwise


@factory
def gelu(rows: int = 4096, cols: int = 4096, *, dtype: DType = bf16) -> Kernel:
    """A kernel for the exact GELU, `x * (1 + erf(x / sqrt(2))) / 2`, in bf16 or f32."""
    return unary(rows, cols, op="gelu", dtype=dtype)


@factory
def binary(rows: int = 4096, cols: int = 4096, *, op: str = "add", dtype: DType = bf16) -> Kernel:
    """A kernel for `op(a, b)`: add, subtract, multiply, divide, maximum or minimum, in bf16, f32 or i32.

    Integers wrap, and have no divide. `maximum` passes a NaN on and `minimum` ignores it, as the card does.
    """
    check_choice("dtype", dtype, (*FLOATS, i32))
    check_choice(f"op for {dtype}", op, FLOAT_OPS if dtype.is_float else INTEGER_OPS)
    return _of_two(rows, cols, dtype, partial(ops.binary, op=op))


@factory
def swiglu(rows: int = 4096, cols: int = 4096, *, dtype: DType = bf16) -> Kernel:
    """A kernel for `a * sigmoid(a) * b`, where `a` is the gate, in bf16 or f32. It rounds to bf16 once."""
    check_choice("dtype", dtype, FLOATS)
    return _of_two(rows, cols, dtype, ops.swiglu)


def _of_two(rows: int, cols: int, dtype: DType, combine: Callable[..., object]) -> Kernel:
    Matrix = m[axes_for(rows, cols)]

    @device()
    def elementwise(
        ctx: Context, a: Annotated[HbmTensor, dtype, Matrix], b: Annotated[HbmTensor, dtype, Matrix]
    ) -> HbmTensor:
        return cast(HbmTensor, combine(ctx, a, b, out=Matrix))

    return elementwise
