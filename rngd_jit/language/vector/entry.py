"""Into the vector engine, and the tag that starts its chain."""

from __future__ import annotations

from typing import ClassVar

import attrs

from rngd_jit.dtypes import f32, i32
from rngd_jit.isa.stages import VectorInit
from rngd_jit.isa.vector import Comparison, Number, Tag
from rngd_jit.language.checks import check_dtype, expect
from rngd_jit.language.stream import TuTensor
from rngd_jit.language.vector.final import CanApplyVectorFinal
from rngd_jit.language.vector.fxp import CanApplyFxp


@attrs.frozen
class TagMode:
    """How each element gets its 4-bit tag. `TagMode.Zero` gives them all 0."""

    Zero: ClassVar[TagMode]

    _comparisons: tuple[tuple[Comparison, Number], ...]


TagMode.Zero = TagMode(())


class VectorBranchTensor(CanApplyFxp, CanApplyVectorFinal):
    """A tagged stream at the start of the chain."""


class VectorInitTensor(TuTensor):
    """A stream that has entered the vector engine."""

    def vector_intra_slice_tag(self, mode: TagMode) -> VectorBranchTensor:
        """Starts the chain of elementwise stages."""
        comparisons = expect(mode, TagMode, "the mode of vector_intra_slice_tag")._comparisons
        return VectorBranchTensor(self._stream.then(Tag(comparisons)))


class CanApplyVectorInit(TuTensor):
    def vector_init(self) -> VectorInitTensor:
        """Enters the vector engine, which Main and Sub share."""
        stream = self._stream
        check_dtype(stream.dtype, (i32, f32), "the vector engine", "widen the stream with fetch_cast")
        return VectorInitTensor(stream.then(VectorInit(stream.time)))
