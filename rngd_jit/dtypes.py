"""The scalar types."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import attrs

if TYPE_CHECKING:
    import numpy as np


@attrs.frozen(repr=False, cache_hash=True)
class DType:
    """A scalar type. `bits` is its width in memory and in a flit."""

    name: str
    """As in Rust."""
    bits: int
    """The width in memory and in a flit."""
    is_float: bool
    """False for an integer type."""
    _host: str
    in_stream_only: bool = False
    """True of i5 and i9, whose extra bit travels beside the flit and has no place in DM or HBM."""

    @property
    def numpy(self) -> np.dtype[Any]:
        """The type of a host array."""
        import numpy as np

        if hasattr(np, self._host):
            return np.dtype(self._host)
        import ml_dtypes  # slow to import, and tracing has no need of it

        host: np.dtype[Any] = np.dtype(getattr(ml_dtypes, self._host))
        return host

    @property
    def range(self) -> range:
        """The values of an integer type."""
        bits = 1 if self.name == "bool" else self.bits + self.in_stream_only
        return range(1 << bits) if self.name[0] in "ub" else range(-(1 << bits - 1), 1 << bits - 1)

    def nbytes(self, elements: int) -> int:
        """The bytes that hold so many elements."""
        return -(-elements * self.bits // 8)

    def elements(self, nbytes: int) -> int:
        """The elements that so many bytes hold."""
        return nbytes * 8 // self.bits

    def __repr__(self) -> str:
        return self.name


i4 = DType("i4", 4, False, "int4")
"""An integer from -8 to 7, two to a byte."""
i5 = DType("i5", 4, False, "int8", in_stream_only=True)
"""An integer from -16 to 15, which `fetch_zero_point_sub` makes of i4. Only a stream or the TRF holds it."""
i8 = DType("i8", 8, False, "int8")
"""An integer from -128 to 127."""
i9 = DType("i9", 8, False, "int16", in_stream_only=True)
"""An integer from -256 to 255, which `fetch_zero_point_sub` makes of i8. Only a stream or the TRF holds it.
"""
i16 = DType("i16", 16, False, "int16")
"""An integer from -32,768 to 32,767."""
i32 = DType("i32", 32, False, "int32")
"""A 32-bit integer: the sums of an integer contraction, and the vector engine's integers."""
u8 = DType("u8", 8, False, "uint8")
"""An integer from 0 to 255."""
f4e2m1 = DType("f4e2m1", 4, True, "float4_e2m1fn")
"""A 4-bit float: 0, 0.5, 1, 1.5, 2, 3, 4 or 6, with a sign. `fetch_table_lookup` decodes it."""
f8e4m3 = DType("f8e4m3", 8, True, "float8_e4m3fn")
"""An 8-bit float with 3 fraction bits, up to 448. It has a NaN and no infinity."""
f8e5m2 = DType("f8e5m2", 8, True, "float8_e5m2")
"""An 8-bit float with 2 fraction bits, up to 57,344. It has NaNs and infinities."""
bf16 = DType("bf16", 16, True, "bfloat16")
"""A 16-bit float with f32's range and 7 fraction bits."""
f32 = DType("f32", 32, True, "float32")
"""IEEE 754's 32-bit float: the sums of a float contraction, and the vector engine's floats."""

SCALAR_TYPES = {
    each.name: each
    for each in (
        DType("bool", 8, False, "bool_"),
        i32,
        DType("u32", 32, False, "uint32"),
        DType("i64", 64, False, "int64"),
        DType("u64", 64, False, "uint64"),
        DType("usize", 64, False, "uint64"),
    )
}
"""Those of runtime scalars, by Rust's names. Only `i32` is also a tensor's."""
