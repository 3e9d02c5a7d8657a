"""Fills a tensor in DM with one value, on Sub."""

from __future__ import annotations

import math
from typing import Any

from rngd_jit.dtypes import DType, bf16, f4e2m1, f8e4m3, f8e5m2, f32
from rngd_jit.errors import ConstraintError
from rngd_jit.isa.memory import View
from rngd_jit.language.checks import check_aligned
from rngd_jit.language.dma import check_fill
from rngd_jit.language.recorder import forbid, issuer
from rngd_jit.mapping import Padding
from rngd_jit.mapping.terms import has_padding
from rngd_jit.sdk.versions import EVERY, V0_6, until
from rngd_jit.source.effects import Fill

_LARGEST = {
    f4e2m1: (6.0, 2.0),
    f8e4m3: (448.0, 32.0),
    f8e5m2: (57344.0, 8192.0),
    bf16: (2.0**128 - 2.0**120, 2.0**120),
    f32: (2.0**128 - 2.0**104, 2.0**104),
}
"""Each float type's largest finite value, and the gap to the one below it."""


def memset(ctx: object, target: View, value: object) -> None:
    recorder, _ = issuer(ctx, "memset", "sub")
    number = _float(value, target.dtype) if target.dtype.is_float else _integer(value, target.dtype)
    if target.start or has_padding(target.element.terms, Padding.Bottom):
        check_fill(target)
    if target.start or target.first_unit or has_padding(target.terms, Padding.Bottom):
        forbid(
            "the vendor's compiler takes a memset only of a whole tensor; fill the tensor, not a tile of it",
            until(V0_6),
            doubted=EVERY,
        )
    if target.dtype == f4e2m1:
        forbid(
            "the vendor's compiler has no memset of f4e2m1; load the tensor from HBM",
            until(V0_6),
            doubted=EVERY,
        )
    check_aligned(target.dtype, [target.element.size], 1, "the tensor of memset", "pad it to an even length")
    recorder.emit(Fill(target, number))


def _kind(value: Any) -> str:
    """The name of a scalar's type. Those of ml_dtypes belong to none of Python's classes of numbers."""
    if hasattr(value, "dtype"):
        return str(value.dtype) if getattr(value, "ndim", None) == 0 else "array"
    return next((kind.__name__ for kind in (bool, int, float) if isinstance(value, kind)), "other")


def _integer(value: Any, dtype: DType) -> int:
    if not _kind(value).startswith(("int", "uint")) or int(value) not in dtype.range:
        raise ConstraintError(
            f"a memset of {dtype} takes a whole number from {dtype.range[0]:,} to {dtype.range[-1]:,}, "
            f"not {value!r}"
        )
    return int(value)


def _float(value: Any, dtype: DType) -> float:
    largest, gap = _LARGEST[dtype]
    kind = _kind(value)
    if kind.startswith(("int", "uint", "float", "bfloat")):
        number = float(value) if "float" in kind else int(value)
        if (
            abs(number) < largest + gap / 2
            or (abs(number) == math.inf and dtype not in (f4e2m1, f8e4m3))
            or (isinstance(number, float) and math.isnan(number) and dtype != f4e2m1)
        ):
            return float(number)
    raise ConstraintError(
        f"a memset of {dtype} takes a number from {-largest:g} to {largest:g}, not {value!r}"
    )
