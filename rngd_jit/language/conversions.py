"""Which step of a pass makes which change of type."""

from __future__ import annotations

from rngd_jit.dtypes import DType, bf16, f4e2m1, f8e4m3, f8e5m2, f32, i4, i5, i8, i9, i16, i32
from rngd_jit.errors import ConstraintError
from rngd_jit.language.checks import expect

CONVERSIONS = {
    "fetch_table_lookup": ((f4e2m1, f8e4m3), (f4e2m1, f8e5m2), (f8e4m3, bf16), (f8e5m2, bf16)),
    "fetch_cast": ((i4, i32), (i8, i32), (i16, i32), (f8e4m3, f32), (f8e5m2, f32), (bf16, f32), (f32, bf16)),
    "fetch_zero_point_sub": ((i4, i5), (i8, i9)),
    "cast": ((i32, i4), (i32, i8), (i32, i16), (f32, f8e4m3), (f32, f8e5m2), (f32, bf16)),
    "commit_cast": ((f32, bf16),),
}


def check_conversion(step: str, old: DType, new: DType) -> None:
    """Refuses a change of type that the step cannot make, and names a step that can."""
    pair = old, expect(new, DType, f"the type of {step}")
    if pair in CONVERSIONS[step]:
        return
    legal = ", ".join(f"{source} to {target}" for source, target in CONVERSIONS[step])
    others = [other for other, pairs in CONVERSIONS.items() if pair in pairs]
    advice = f". Use {' or '.join(others)} for that" if others else ""
    raise ConstraintError(f"{step} cannot turn {old} into {new}; it turns {legal}{advice}")
