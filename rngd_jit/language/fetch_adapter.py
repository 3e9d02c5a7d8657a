"""The fetch adapter: table lookup, cast and zero-point subtraction, each optional and in that order."""

from __future__ import annotations

from math import gcd
from numbers import Integral

import attrs

from rngd_jit.dtypes import DType, i4, i5, i9
from rngd_jit.errors import ConstraintError
from rngd_jit.isa.stages import Adapt, Adapter, Fetch
from rngd_jit.language.collect import CanApplyCollect
from rngd_jit.language.conversions import check_conversion
from rngd_jit.language.recorder import forbid
from rngd_jit.language.scalars import Whole
from rngd_jit.language.stream import Stream, TuTensor
from rngd_jit.language.switch import CanApplySwitch
from rngd_jit.sdk.versions import EVERY, V0_6, since


class FetchZeroPointSubTensor(CanApplySwitch, CanApplyCollect):
    """A stream of i5 or i9, on its way to a contraction or to the TRF."""


class CanApplyFetchZeroPointSub(TuTensor):
    def fetch_zero_point_sub(self, zero_point: Whole, dtype: DType | None = None) -> FetchZeroPointSubTensor:
        """Subtracts a value of the stream's own type from each element: i4 gives i5, and i8 gives i9."""
        stream = self._stream
        if dtype is None:
            dtype = i5 if stream.dtype == i4 else i9
        check_conversion("fetch_zero_point_sub", stream.dtype, dtype)
        legal = stream.dtype.range
        if (
            not isinstance(zero_point, Integral)
            or isinstance(zero_point, bool)
            or int(zero_point) not in legal
        ):
            raise ConstraintError(
                f"the zero point of an {stream.dtype} stream is a whole number from {legal[0]} to "
                f"{legal[-1]}, so that every difference fits {dtype}; {zero_point!r} is not"
            )
        return FetchZeroPointSubTensor(
            _adapted(stream, Adapt(Adapter.zero_point_sub, dtype, int(zero_point)))
        )


class FetchCastTensor(CanApplyFetchZeroPointSub, CanApplySwitch, CanApplyCollect):
    """Packets whose elements the fetch adapter has cast."""


class CanApplyFetchCast(TuTensor):
    def fetch_cast(self, dtype: DType) -> FetchCastTensor:
        """Widens integers to i32 and floats to f32, or narrows f32 to bf16. The mappings stay as they are."""
        stream = self._stream
        if dtype is stream.dtype:  # lets one helper serve tensors that are wide already
            return FetchCastTensor(stream)
        check_conversion("fetch_cast", stream.dtype, dtype)
        return FetchCastTensor(_adapted(stream, Adapt(Adapter.fetch_cast, dtype)))


class FetchTableLookupTensor(CanApplyFetchCast, CanApplyFetchZeroPointSub, CanApplySwitch, CanApplyCollect):
    """Packets whose elements a table has decoded."""


class CanApplyFetchTableLookup(TuTensor):
    def fetch_table_lookup(self, dtype: DType) -> FetchTableLookupTensor:
        """Decodes f4e2m1 to an 8-bit float, or an 8-bit float to bf16. No value changes."""
        check_conversion("fetch_table_lookup", self._stream.dtype, dtype)
        if self._stream.queue != "main":
            forbid(
                "only Main has fetch_table_lookup, so the vendor's SDK refuses it on Sub; begin this pass on "
                "ctx.main, or decode there, commit, and let Sub fetch the result",
                since(V0_6),
                doubted=EVERY,
            )
        return FetchTableLookupTensor(_adapted(self._stream, Adapt(Adapter.table_lookup, dtype)))


def _adapted(stream: Stream, stage: Adapt) -> Stream:
    """What one read turns into must fit a flit, so a widening may shorten the fetch's reads."""
    stream = stream.then(stage, dtype=stage.dtype)
    fetch, *later = stream.stages
    assert isinstance(fetch, Fetch)
    return stream._replace(stages=(attrs.evolve(fetch, access=gcd(fetch.access, stream.flit)), *later))
