"""Into the vector engine, and what may come first: the chain, a pair, or the inter-slice reducer."""

from __future__ import annotations

from rngd_jit.dtypes import f32, i32
from rngd_jit.isa.stages import VectorInit
from rngd_jit.isa.vector import InterSliceReduceOp, Tag
from rngd_jit.language.checks import check_dtype, expect
from rngd_jit.language.stream import TuTensor
from rngd_jit.language.vector import reducers
from rngd_jit.language.vector.branch import TagMode
from rngd_jit.language.vector.chain import VectorBranchTensor, VectorInterSliceReduceTensor
from rngd_jit.language.vector.operands import number
from rngd_jit.language.vector.pair import VectorTensorPair, unzip
from rngd_jit.mapping import Axis, MappingLike


class CanApplyTag(TuTensor):
    def vector_intra_slice_tag(self, mode: TagMode) -> VectorBranchTensor:
        """Starts the chain of elementwise stages, and gives each element the tag that guards test."""
        comparisons = tuple(
            (comparison._test, number(self.dtype, comparison._boundary, "the boundary in a comparison"))
            for comparison in expect(mode, TagMode, "the mode of vector_intra_slice_tag")._comparisons
        )
        return VectorBranchTensor(self._stream.then(Tag(comparisons)))


class VectorInterFirstTensor(VectorInterSliceReduceTensor, CanApplyTag):
    """A stream that has been reduced over slices, with the chain still ahead."""


class VectorInitTensor(CanApplyTag):
    """A stream that has entered the vector engine."""

    def vector_intra_slice_unzip(self, axis: Axis, time: MappingLike | None = None) -> VectorTensorPair:
        """Starts the chain in pair mode. `axis`, of size 2 and in time, picks the group."""
        return VectorTensorPair(unzip(self._stream, axis, time))

    def vector_inter_slice_reduce(
        self, op: InterSliceReduceOp, slice: MappingLike, time: MappingLike | None = None
    ) -> VectorInterFirstTensor:
        """Reduces the innermost digits of the slices, those that `slice` lacks, ahead of the chain.

        In their place `slice` has `pad(1, n)`, a new axis that gets copies, or digits taken from time.
        """
        return VectorInterFirstTensor(reducers.inter_slice(self._stream, op, slice, time))


class CanApplyVectorInit(TuTensor):
    def vector_init(self) -> VectorInitTensor:
        """Enters the vector engine, which Main and Sub share."""
        stream = self._stream
        check_dtype(stream.dtype, (i32, f32), "the vector engine", "widen the stream with fetch_cast")
        return VectorInitTensor(stream.then(VectorInit(stream.time)))
