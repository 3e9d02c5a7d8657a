"""Redistribution within DM: chips and clusters trade their cells, or each keeps a part of its own choosing.

The steps only make a plan. It runs as one instruction, by DMA or as a parallel copy on Sub.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import Generic, Self, TypeVar

import attrs

from rngd_jit.chip import DM_WORD_BYTES
from rngd_jit.dtypes import DType
from rngd_jit.errors import ConstraintError, MappingError
from rngd_jit.isa.memory import Memory, View
from rngd_jit.language.checks import check_aligned, settle
from rngd_jit.language.dma import parallel_copy, transfer
from rngd_jit.language.recorder import Issuer
from rngd_jit.language.runs import locate
from rngd_jit.language.scalars import Whole
from rngd_jit.language.shuffle import Picks, not_a_permutation, parted
from rngd_jit.language.stored import SliceTensor, check_whole, held_in, readable, writable
from rngd_jit.language.traced import Traced
from rngd_jit.language.views import opened
from rngd_jit.mapping import Mapping, MappingLike, Padding, as_mapping
from rngd_jit.mapping.terms import cell, has_padding, same_cells

_STAGES = ("chip_shuffle", "cluster_swap", "chip_slice", "cluster_slice")
"""In their order. The slices may repeat."""


class Redistributable(SliceTensor):
    """The steps of a `DmTensor` that treat each chip or cluster differently."""

    __slots__ = ()

    def chip_shuffle(self, shuffle_pattern: Iterable[Whole]) -> DmRedistributeView[Self]:
        """Plans for chip `n` to take the cells of chip `shuffle_pattern[n]`, which is a permutation."""
        plan = self._plan("chip_shuffle")._shuffled("chip", shuffle_pattern, "chip_shuffle")
        if (twice := plan._picks["chip"].repeated) is not None:
            raise ConstraintError(not_a_permutation("chip_shuffle", twice))
        return plan._reaching("chip_shuffle")

    def cluster_swap(self) -> DmRedistributeView[Self]:
        """Plans for each chip's two clusters to trade their cells."""
        return self._plan("cluster_swap").cluster_swap()

    def chip_slice(
        self, indices: Iterable[Whole], axis: MappingLike, element: MappingLike | None = None
    ) -> DmRedistributeView[Self]:
        """Plans for chip `n` to keep position `indices[n]` of `axis`. `element` is what that leaves."""
        return self._plan("chip_slice").chip_slice(indices, axis, element)

    def cluster_slice(
        self, indices: Iterable[Whole], axis: MappingLike, element: MappingLike | None = None
    ) -> DmRedistributeView[Self]:
        """`chip_slice`, with a position for each cluster."""
        return self._plan("cluster_slice").cluster_slice(indices, axis, element)

    def asymmetric_chip_slice(
        self,
        ctx: Issuer,
        slice_indices: Iterable[Whole],
        axis: MappingLike,
        element: MappingLike | None = None,
    ) -> Self:
        """On `ctx.sub`: chip `n` keeps position `slice_indices[n]` of the outermost `axis`."""
        return self._asymmetric(ctx, "chip", slice_indices, as_mapping(axis), element)

    def asymmetric_cluster_slice(
        self,
        ctx: Issuer,
        slice_indices: Iterable[Whole],
        axis: MappingLike,
        element: MappingLike | None = None,
    ) -> Self:
        """`asymmetric_chip_slice`, with a position for each cluster."""
        return self._asymmetric(ctx, "cluster", slice_indices, as_mapping(axis), element)

    def dm_cluster_shuffle(self, ctx: Issuer, shuffle_pattern: Iterable[Whole]) -> Self:
        """A new tensor whose cluster `n` has the cells of cluster `shuffle_pattern[n]`, on each chip."""
        step = "dm_cluster_shuffle"
        return self._plan(step)._shuffled("cluster", shuffle_pattern, step)._moved(ctx, self.element, step)

    def dm_chip_shuffle(self, ctx: Issuer, shuffle_pattern: Iterable[Whole]) -> Self:
        """A new tensor whose chip `n` has the cells of chip `shuffle_pattern[n]`."""
        step = "dm_chip_shuffle"
        return self._plan(step)._shuffled("chip", shuffle_pattern, step)._moved(ctx, self.element, step)

    def dm_cluster_swap(self, ctx: Issuer) -> Self:
        """`cluster_swap().to_dm(ctx)`, as SDK 0.7 spells it."""
        step = "dm_cluster_swap"
        return self._plan(step)._swapped(step)._moved(ctx, self.element, step)

    def _asymmetric(
        self, ctx: Issuer, level: str, indices: Iterable[Whole], axis: Mapping, element: MappingLike | None
    ) -> Self:
        step = f"asymmetric_{level}_slice"
        plan = self._plan(step)._sliced(level, indices, axis, element, step)
        if locate(self.element, axis, f"the axis of {step}").stride * axis.size != self.element.size:
            raise MappingError(
                f"{step} picks along the outermost axis, with its padding, and in {self.element!r} that is "
                f"not {axis!r}; put that axis first in the tensor's Element, or use {level}_slice"
            )
        if has_padding(plan.element.terms, Padding.Bottom):
            raise MappingError(f"{step} copies all of {plan.element!r}, holes too; use {level}_slice")
        check_whole(step, source=self)
        return plan._copied(ctx, plan.element, step)

    def _plan(self, step: str) -> DmRedistributeView[Self]:
        view, where = readable(self, Redistributable, f"the source of {step}"), self._space
        picks = {units.name: Picks.own(units) for units in (where.chips, where.clusters)}
        return DmRedistributeView(self, view, self.element, picks)

    def _with_element(self, element: MappingLike) -> Self:
        """A new tensor in the same slices. `DmTensor`, which imports this module, overrides it."""
        raise NotImplementedError


Dm = TypeVar("Dm", bound=Redistributable)


@attrs.frozen(eq=False, repr=False)
class DmRedistributeView(Traced, Generic[Dm]):
    """A redistribution that has not run yet. `to_dm` or `to_dm_view` ends it."""

    _tensor: Dm
    _source: View
    """With each sliced axis at its first position."""
    element: Mapping
    """The Element that the slices so far leave."""
    _picks: dict[str, Picks]
    _stage: int = 0

    @property
    def dtype(self) -> DType:
        """The tensor's type."""
        return self._source.dtype

    def cluster_swap(self) -> Self:
        """Each chip's two clusters also trade their cells."""
        return self._reaching("cluster_swap")._swapped("cluster_swap")

    def chip_slice(
        self, indices: Iterable[Whole], axis: MappingLike, element: MappingLike | None = None
    ) -> Self:
        """Chip `n` keeps only position `indices[n]` of `axis`, of the cells that it takes."""
        return self._reaching("chip_slice")._sliced("chip", indices, as_mapping(axis), element, "chip_slice")

    def cluster_slice(
        self, indices: Iterable[Whole], axis: MappingLike, element: MappingLike | None = None
    ) -> Self:
        """`chip_slice`, with a position for each cluster."""
        step = "cluster_slice"
        return self._reaching(step)._sliced("cluster", indices, as_mapping(axis), element, step)

    def to_dm(self, ctx: Issuer, element: MappingLike | None = None) -> Dm:
        """Runs the plan into a new tensor, as one transfer on `ctx.tdma`."""
        rule = "a redistribution keeps the order of what it does not slice; for another, end with to_dm_view"
        return self._moved(ctx, settle(element, self.element, "the Element of to_dm", rule), "to_dm")

    def to_dm_view(self, ctx: Issuer, target: Dm) -> None:
        """Runs the plan into an existing tensor, which may have another Slice and Element."""
        what = "the target of to_dm_view"
        held_in(target, Memory.DM, what)
        for level in self._picks:
            ours, theirs = (getattr(tensor, level) for tensor in (self._tensor, target))
            if not same_cells(opened(ours.terms), opened(theirs.terms)):
                raise MappingError(
                    f"a redistribution keeps its {level.title()} mapping, {ours!r}, but {what} has "
                    f"{theirs!r}; reshape the target"
                )
        self._into(ctx, writable(target, type(target), what), "to_dm_view")

    def _reaching(self, step: str) -> Self:
        stage = _STAGES.index(step) + 1
        if stage < self._stage or (stage == self._stage and not step.endswith("slice")):
            raise ConstraintError(
                f"{step} cannot follow {_STAGES[self._stage - 1]}: the order is {', '.join(_STAGES)}, and "
                "only the slices repeat"
            )
        return attrs.evolve(self, stage=stage)

    def _shuffled(self, level: str, pattern: object, step: str) -> Self:
        picks = self._picks[level].shuffled(self._source, pattern, step)
        return attrs.evolve(self, picks=self._picks | {level: picks})

    def _swapped(self, step: str) -> Self:
        if self._picks["cluster"].units.live(self._source) != [0, 1]:
            raise ConstraintError(
                f"{step} needs cells in both of a chip's two clusters, but the Cluster mapping is "
                f"{self._tensor.cluster!r}; use pe=8, with an axis of 2 there"
            )
        return self._shuffled("cluster", (1, 0), step)

    def _sliced(
        self, level: str, indices: object, axis: Mapping, given: MappingLike | None, step: str
    ) -> Self:
        what, positions = f"the axis of {step}", self._picks[level].units.choices(indices, step)
        rule = f"it is {self.element!r} without {axis!r}"
        element = settle(given, locate(self.element, axis, what).rest, f"the Element of {step}", rule)
        run = locate(self._source.element, axis, what)
        advice = f"pad what lies inside {axis!r} in {self._tensor.element!r}"
        check_aligned(self.dtype, [run.stride], DM_WORD_BYTES, f"the stride of {what}", advice)
        for at in positions:
            if not 0 <= at < axis.size or isinstance(cell(axis.terms, at), Padding):
                raise MappingError(f"{step} picks position {at} of {axis!r}, which has no cell there")
        return self._keeping(level, run.first, [at * run.stride for at in positions], element)

    def _keeping(self, level: str, tile: Mapping, offsets: Iterable[int], element: Mapping) -> Self:
        """Each unit takes a tile of one shape, which starts at its own offset."""
        picks = self._picks | {level: self._picks[level].shifted(offsets)}
        return attrs.evolve(
            self, source=attrs.evolve(self._source, element=tile), element=element, picks=picks
        )

    def _into(self, ctx: Issuer, target: View, step: str) -> None:
        self._tensor._recorder.check_current("this redistribution")
        transfer(ctx, self._source, target, step, parted(self._source, target, *self._picks.values()))

    def _moved(self, ctx: Issuer, element: Mapping, step: str) -> Dm:
        target = self._tensor._with_element(element)
        self._into(ctx, target._view, step)
        return target

    def _copied(self, ctx: Issuer, element: Mapping, step: str) -> Dm:
        target = self._tensor._with_element(element)
        parts = parted(self._source, target._view, *self._picks.values())
        parallel_copy(ctx, self._source, target._view, step, parts)
        return target

    def _type(self) -> tuple[DType, dict[str, Mapping]]:
        dtype, mappings = self._tensor._type()
        return dtype, mappings | {"element": self.element}

    def __repr__(self) -> str:
        return f"<DmRedistributeView {self.dtype} {self.element!r}>"
