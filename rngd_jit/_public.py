"""The public names that do not come from `language`, and the list of them all."""

from rngd_jit import language as _language
from rngd_jit.dtypes import DType, bf16, f4e2m1, f8e4m3, f8e5m2, f32, i4, i5, i8, i9, i16, i32, u8
from rngd_jit.errors import (
    ArgumentError,
    CapacityError,
    ConstraintError,
    KernelError,
    KernelWarning,
    MappingError,
    UndefinedValueError,
)
from rngd_jit.isa.program import Program
from rngd_jit.language import *  # noqa: F403
from rngd_jit.mapping import Axis, Mapping, Padding, axes, m, pad, resize
from rngd_jit.runtime import Device, DeviceArray, DmArray, Kernel, Run, device
from rngd_jit.rust import load_rust
from rngd_jit.timing import Span, Timing

__all__ = [
    "ArgumentError",
    "Axis",
    "CapacityError",
    "ConstraintError",
    "DType",
    "Device",
    "DeviceArray",
    "DmArray",
    "Kernel",
    "KernelError",
    "KernelWarning",
    "Mapping",
    "MappingError",
    "Padding",
    "Program",
    "Run",
    "Span",
    "Timing",
    "UndefinedValueError",
    "axes",
    "bf16",
    "device",
    "f4e2m1",
    "f8e4m3",
    "f8e5m2",
    "f32",
    "i4",
    "i5",
    "i8",
    "i9",
    "i16",
    "i32",
    "load_rust",
    "m",
    "pad",
    "resize",
    "u8",
]
__all__ += _language.__all__
