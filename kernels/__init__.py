"""Ready kernels and benchmark cases for rngd-jit, written against its public API alone."""

from .contraction import int8_contraction
from .matmul import gemm, gemv, quantised_linear

__all__ = [
    "gemm",
    "gemv",
    "int8_contraction",
    "quantised_linear",
]
