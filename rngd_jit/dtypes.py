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
    bits: int
    is_float: bool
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
i5 = DType("i5", 4, False, "int8", in_stream_only=True)
i8 = DType("i8", 8, False, "int8")
i9 = DType("i9", 8, False, "int16", in_stream_only=True)
i16 = DType("i16", 16, False, "int16")
i32 = DType("i32", 32, False, "int32")
u8 = DType("u8", 8, False, "uint8")
f4e2m1 = DType("f4e2m1", 4, True, "float4_e2m1fn")
f8e4m3 = DType("f8e4m3", 8, True, "float8_e4m3fn")
f8e5m2 = DType("f8e5m2", 8, True, "float8_e5m2")
bf16 = DType("bf16", 16, True, "bfloat16")
f32 = DType("f32", 32, True, "float32")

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
