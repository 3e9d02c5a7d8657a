"""Changes of type, one element at a time. Floats come and go as their bits."""

from __future__ import annotations

from typing import Any

import numpy as np

from rngd_jit.machine.engines.alu import scalar
from rngd_jit.machine.jit import helper

SIGN, MAGNITUDE, INFINITY, SMALLEST_NORMAL = 1 << 31, (1 << 31) - 1, 0x7F800000, 1 << 23


@helper
def _value(magnitude: Any) -> Any:
    return np.float64(np.uint32(magnitude).view(np.float32))


@scalar(np.int8, np.int16)
def i8_to_i16(a: Any) -> Any:
    return a


@scalar(np.int8, np.int32)
def i8_to_i32(a: Any) -> Any:
    return a


@scalar(np.int16, np.int32)
def i16_to_i32(a: Any) -> Any:
    return a


@scalar(np.int32, np.int16)
def i32_to_i16(a: Any) -> Any:
    """Keeps the low bits."""
    return a


@scalar(np.int32, np.int8)
def i32_to_i8(a: Any) -> Any:
    """Keeps the low bits."""
    return a


@scalar(np.uint16, np.uint32)
def bf16_to_f32(a: Any) -> Any:
    """Subnormals flush to a zero of their sign, and every NaN becomes the same one."""
    bits = np.int64(a) << 16
    magnitude = bits & MAGNITUDE
    return 0x7FC00000 if magnitude > INFINITY else bits & SIGN if magnitude < SMALLEST_NORMAL else bits


@scalar(np.uint32, np.uint16)
def f32_to_bf16(a: Any) -> Any:
    """To nearest even. Subnormals and NaNs go as in `bf16_to_f32`."""
    bits: Any = np.int64(a)
    magnitude = bits & MAGNITUDE
    rounded = bits & SIGN if magnitude < SMALLEST_NORMAL else bits + 0x7FFF + (bits >> 16 & 1)
    return 0x7FC0 if magnitude > INFINITY else rounded >> 16


@scalar(np.uint32, np.uint16)
def f32_to_bf16_relu(a: Any) -> Any:
    narrow = f32_to_bf16(a)
    return 0 if narrow & 0x8000 else narrow


@scalar(np.uint32, np.uint8)
def f32_to_f8e4m3(a: Any) -> Any:
    """To nearest even, saturating at 448."""
    bits: Any = np.int64(a)
    magnitude = bits & MAGNITUDE
    if magnitude > INFINITY:
        return 0x7F
    if magnitude < 127 - 6 << 23:
        code = int(np.rint(_value(magnitude) * 2.0**9))
    else:
        code = min((magnitude + 0x7FFFF + (magnitude >> 20 & 1) >> 20) - (127 - 7 << 3), 0x7E)
    return bits >> 31 << 7 | code


@scalar(np.uint32, np.uint8)
def f32_to_f8e5m2(a: Any) -> Any:
    """As the vendor's SDK has it: ties away from zero, overflow to infinity, subnormals stay subnormal."""
    bits: Any = np.int64(a)
    magnitude = bits & MAGNITUDE
    if magnitude > INFINITY:
        return 0x7E
    if magnitude < 127 - 14 << 23:
        code = min(int(_value(magnitude) * 2.0**16 + 0.5), 3)
    else:
        code = min((magnitude + (1 << 20) >> 21) - (127 - 15 << 2), 0x7C)
    return bits >> 31 << 7 | code
