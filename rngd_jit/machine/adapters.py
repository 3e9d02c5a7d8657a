"""The fetch adapter, the cast engine and the commit adapter: which link makes each change of type."""

from __future__ import annotations

from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rngd_jit.dtypes import DType, bf16, f32, i4, i5, i8, i9, i16
from rngd_jit.machine.flow import Conversion, Flow

_HELD_AS = {i5: i8, i9: i16}


def adapt(flow: Flow, dtype: DType, zero_point: int = 0, relu: bool = False) -> None:
    flow.convert(_conversion(flow.dtype, dtype, zero_point, relu), dtype)


def _conversion(old: DType, new: DType, zero_point: int, relu: bool) -> Conversion | None:
    old, new = _HELD_AS.get(old, old), _HELD_AS.get(new, new)
    if old == new:
        return None
    if zero_point or old.bits == 4 or (old.is_float and old.bits == 8):
        return lambda chain, value: chain.look_up(value, _table(old, new, zero_point))
    # A register holds an i4 in a byte, and only its low half is ever written out.
    name = f"{old}_to_{i8 if new == i4 else new}" + "_relu" * relu
    return lambda chain, value: chain.apply(name, value)


@cache
def _table(old: DType, new: DType, zero_point: int) -> NDArray[Any]:
    """Every conversion from 8 bits or fewer is exact. NaNs all become the positive quiet one."""
    keys = (np.arange(256) % (1 << old.bits)).astype(np.uint8)
    with np.errstate(invalid="ignore"):
        values = keys.view(old.numpy).astype(np.float32) - np.float32(zero_point)
    if new in (bf16, f32):
        values[np.isnan(values)] = np.nan
    return values.astype(new.numpy)
