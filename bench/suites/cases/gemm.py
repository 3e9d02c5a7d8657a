"""The library's GEMM and GEMV, as whole kernels."""

from functools import partial

import numpy as np

from rngd_jit import DType, bf16, f8e4m3, i8
from rngd_kernels.matmul import gemm, gemv

from .case import Array, Case, peak_mac_per_ns


def _product(a: Array, b: Array) -> Array:
    # Long sums of int8 products outgrow float32, and NumPy's integer matmul is slow.
    exact = np.float64 if a.dtype == np.int8 else np.float32
    return np.asarray(a.astype(exact) @ b.astype(exact))


def gemm_case(m: int, n: int, k: int, dtype: DType) -> Case:
    return Case(
        suite="gemm",
        parameters={"type": dtype.name, "M": m, "N": n, "K": k},
        kernel=partial(gemm, m, n, k, dtype),
        inputs=[(dtype, (m, k)), (dtype, (k, n))],
        expected=_product,
        focus=None,
        peak_mac_per_ns=peak_mac_per_ns(dtype),
    )


def gemv_case(n: int, k: int, dtype: DType) -> Case:
    return Case(
        suite="gemv",
        parameters={"type": dtype.name, "N": n, "K": k},
        kernel=partial(gemv, n, k, dtype),
        inputs=[(dtype, (n, k)), (dtype, (k,))],
        expected=_product,
        focus=None,
        nbytes=dtype.nbytes(n * k),
    )


def suite() -> list[Case]:
    """A GEMV is judged by the bytes of its weights, since loading them is what limits it."""
    types = (i8, f8e4m3, bf16)
    return [
        *(gemm_case(1024, 1024, 1024, dtype) for dtype in types),
        gemm_case(1000, 1000, 1000, i8),
        gemm_case(4096, 4096, 4096, i8),
        *(gemv_case(8192, 4096, dtype) for dtype in types),
    ]
