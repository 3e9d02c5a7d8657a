"""Ready kernels and benchmark cases for rngd-jit, written against its public API alone."""

from .contraction import int8_contraction

__all__ = [
    "int8_contraction",
]
