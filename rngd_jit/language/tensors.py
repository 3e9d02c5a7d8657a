"""Tensors in HBM, DM and the scratchpad, and the steps that move and rename them."""

from __future__ import annotations

from collections.abc import Iterable
from functools import partial
from typing import ClassVar, Literal, NoReturn, Self

import attrs

from rngd_jit.chip import DM_WORD_BYTES
from rngd_jit.dtypes import DType
from rngd_jit.errors import ConstraintError, Location
from rngd_jit.isa.memory import Memory, View
from rngd_jit.language import indexed, older_indexed, scratchpad, staging, views
from rngd_jit.language.checks import check_storable, given_mapping, in_bytes, round_up
from rngd_jit.language.dma import parallel_copy, transfer
from rngd_jit.language.indexed_plans import GatherPlan, ScatterPlan, gather_plan, scatter_plan
from rngd_jit.language.memset import memset
from rngd_jit.language.recorder import Issuer, Recorder, current, doubt, forbid
from rngd_jit.language.redistribute import Redistributable
from rngd_jit.language.scalars import Real, Whole
from rngd_jit.language.shuffle import Picks, Units, not_a_permutation, parted
from rngd_jit.language.space import Space, chip_mapping, space
from rngd_jit.language.stored import (
    SliceTensor,
    Tensor,
    check_whole,
    checked_label,
    mutable,
    new_view,
    readable,
    writable,
)
from rngd_jit.language.views import Start
from rngd_jit.mapping import Mapping, MappingLike, Padding, as_mapping, padding_advice
from rngd_jit.mapping.terms import has_padding
from rngd_jit.sdk.versions import V0_6, V0_7, V0_8, V0_9, V0_10, since, until

_UNPADDED = "comes from unpad, which the vendor's SDK has only for reading; write to a tile of the tensor"
_SLICE_TILE = (
    "is a slice_tile, which the vendor's compiler can only read; write a whole tensor, or a tile of its "
    "Element, Cluster or Chip"
)


class Movable(Tensor):
    """A tensor that DMA can read and write."""

    __slots__ = ()

    def view_mut(self) -> Self:
        """The same cells, as the target of a move or a commit."""
        mutable(self, type(self), "the tensor of view_mut")
        return self

    def tile(
        self, start: Start, index: MappingLike, length: Whole, element: MappingLike | None = None
    ) -> Self:
        """The `length` positions of `index` from `start`, which the tile numbers from 0. Nothing moves.

        Its Element keeps every position, with the others as padding: `Top` or `Bottom`, if it is given.
        """
        view = views.tile(self._cells("tile"), start, index, length, element)
        tile = attrs.evolve(
            self, view=view, element=views.declared(view.element, element, self._writable), is_part=True
        )
        return tile if element is None else tile._with_holes(tile.element, view.element)

    def pad(self, element: MappingLike) -> Self:
        """A read-only view whose Element has more padding after the last cell."""
        element = as_mapping(element)
        return attrs.evolve(
            self, view=views.pad(self._cells("pad"), element), element=element, writable=False, is_part=True
        )

    def to_dm_view(self, ctx: Issuer, target: DmTensor) -> None:
        """Moves every cell into an existing tensor in DM. Digits that only the target has are copies."""
        self._move(ctx, writable(target, DmTensor, "the target of to_dm_view"), "to_dm_view")

    def to_hbm_view(self, ctx: Issuer, target: HbmTensor) -> None:
        """Moves every cell into an existing tensor in HBM."""
        self._move(ctx, writable(target, HbmTensor, "the target of to_hbm_view"), "to_hbm_view")

    def _with_holes(self, declared: Mapping, held: Mapping) -> Self:
        """Rust spells out a tile's holes, and the SDK holds their kind to the use that is made of it."""
        if not self._recorder.sdk or self._recorder.sdk < V0_6 or not has_padding(held.terms, Padding.Bottom):
            return self
        is_closed = has_padding(declared.terms, Padding.Bottom)
        if is_closed and not self._writable:
            forbid(
                "the vendor's SDK wants plain padding for the holes of a tile of a view(), and "
                f"{declared!r} has Bottom; declare it as m![{Mapping(views.opened(declared.terms))}]",
                until(V0_9),
                doubted=since(V0_10),
            )
        if is_closed:
            return self
        reason = (
            f"is a tile whose holes are plain padding in {declared!r}, and the vendor's SDK writes only to "
            f"one whose holes are Bottom; declare it as m![{held}]"
        )
        return attrs.evolve(self, unwritable_on_card=reason)

    def _cells(self, step: str) -> View:
        return readable(self, Movable, f"the source of {step}")

    def _move(self, ctx: Issuer, target: View, step: str) -> None:
        transfer(ctx, self._cells(step), target, step)

    def _to_hbm(self, ctx: Issuer, chip: MappingLike, element: MappingLike) -> HbmTensor:
        target = new_hbm(self._recorder, self.dtype, chip, element)
        self._move(ctx, target._view, "to_hbm")
        return target

    def _to_dm(
        self, ctx: Issuer, chip: MappingLike, cluster: MappingLike, slice: MappingLike, element: MappingLike
    ) -> DmTensor:
        where = space(self._recorder.topology, chip, cluster, slice)
        target = new_dm(self._recorder, self.dtype, where, element)
        self._move(ctx, target._view, "to_dm")
        return target


@attrs.frozen(eq=False, repr=False)
class HbmTensor(Movable):
    """A tensor in HBM: a kernel's parameter, its result, or room for what DM cannot hold."""

    chip: Mapping
    """Which cells each chip holds."""

    @staticmethod
    def new(dtype: DType, element: MappingLike, *, chip: MappingLike | None = None) -> HbmTensor:
        """A tensor whose cells are undefined until they are written."""
        return new_hbm(current("HbmTensor.new"), dtype, chip, element)

    def to_dm(
        self,
        ctx: Issuer,
        cluster: MappingLike,
        slice: MappingLike,
        element: MappingLike,
        *,
        chip: MappingLike | None = None,
    ) -> DmTensor:
        """Loads into a new tensor in DM. Digits that only the new mappings have are copies."""
        return self._to_dm(ctx, self.chip if chip is None else chip, cluster, slice, element)

    def to_hbm(self, ctx: Issuer, element: MappingLike, *, chip: MappingLike | None = None) -> HbmTensor:
        """Copies into a new tensor in HBM, on `ctx.tdma` or `ctx.pdma`."""
        return self._to_hbm(ctx, self.chip if chip is None else chip, element)

    def chip_tile(
        self, start: Start, index: MappingLike, length: Whole, chip: MappingLike | None = None
    ) -> HbmTensor:
        """`tile` along the Chip mapping."""
        view = views.chip_tile(self._cells("chip_tile"), start, index, length, chip)
        tile = attrs.evolve(
            self, view=view, chip=views.declared(view.space, chip, self._writable), is_part=True
        )
        return tile if chip is None else tile._with_holes(tile.chip, view.space)

    def reshape(self, element: MappingLike, *, chip: MappingLike | None = None) -> HbmTensor:
        """The same bytes under mappings of the same sizes. Nothing moves, so it is no transpose."""
        chip, element = as_mapping(self.chip if chip is None else chip), as_mapping(element)
        view = views.reshape(self._cells("reshape"), chip, element)
        return attrs.evolve(self, view=view, element=element, chip=chip)

    def gather(self, indexed: MappingLike, payload: MappingLike | None = None) -> GatherPlan[DmTensor]:
        """Starts a gather of the rows that `indexed` numbers: a run of neighbouring axes of the Element.

        `payload` is what that leaves. Give it an index, and end it with `to_dm`.
        """
        self._cells("gather")
        check_whole("gather", table=self)
        return gather_plan(self, indexed, payload, partial(new_dm, self._recorder, self.dtype))

    def scatter(self, indexed: MappingLike, payload: MappingLike | None = None) -> ScatterPlan:
        """Starts a scatter into such rows. Give it an index, and end it with `from_dm`."""
        writable(self, HbmTensor, "the table of scatter")
        return scatter_plan(self, indexed, payload)

    def dma_gather_scaled(
        self, index: HbmTensor, cluster: MappingLike, slice: MappingLike, element: MappingLike
    ) -> DmTensor:
        """Loads a row for each cell of an i32 index in HBM, which holds the row's offset in bytes.

        Rows are numbered by the axis that the new mappings lack, or else by the one that the index has too.
        """
        step = "dma_gather_scaled"
        readable(index, HbmTensor, f"the index of {step}")
        return self._gather(index, space(self._recorder.topology, self.chip, cluster, slice), element, step)

    def dma_gather_unscaled(
        self, index: DmTensor | SpmTensor, cluster: MappingLike, slice: MappingLike, element: MappingLike
    ) -> DmTensor:
        """`dma_gather_scaled` with row numbers, at most 1,024 in a cluster. From DM they go to SPM first."""
        step = "dma_gather_unscaled"
        if not isinstance(index, SpmTensor):
            indexed.check_index(readable(index, DmTensor, f"the index of {step}"), self._view, step)
            forbid(f"the index of {step} is an SpmTensor; stage it with to_spm", since(V0_8))
            check_whole(step, index=index)
            index = index._to_spm(Issuer(self._recorder, "tdma"), *staging.spm_list(index._type()[1]))
        readable(index, SpmTensor, f"the index of {step}")
        scratchpad.check_one_list(index.pe, step)
        return self._gather(index, space(self._recorder.topology, self.chip, cluster, slice), element, step)

    def _gather(self, index: Tensor, where: Space, element: MappingLike, step: str) -> DmTensor:
        self._cells(step)
        older_indexed.gather(self, index, target := new_dm(self._recorder, self.dtype, where, element), step)
        return target

    def hbm_chip_shuffle(self, ctx: Issuer, shuffle_pattern: Iterable[Whole]) -> HbmTensor:
        """A new tensor whose chip `n` has the cells of chip `shuffle_pattern[n]`, on either DMA."""
        step = "hbm_chip_shuffle"
        source, target = self._cells(step), new_hbm(self._recorder, self.dtype, self.chip, self.element)
        picks = Picks.own(Units("chip", self.chip.size, 1)).shuffled(source, shuffle_pattern, step)
        if picks.repeated is not None:
            forbid(not_a_permutation(step, picks.repeated), since(V0_8))
        transfer(ctx, source, target._view, step, parted(source, target._view, picks))
        return target

    def hbm_cluster_shuffle(self, ctx: Issuer, shuffle_pattern: Iterable[Whole]) -> NoReturn:
        """Always refused: the vendor's SDK declares it and cannot compile it."""
        raise ConstraintError(
            "the vendor's SDK has no working hbm_cluster_shuffle, since HBM belongs to no cluster; "
            "load the tensor and use dm_cluster_shuffle"
        )


@attrs.frozen(eq=False, repr=False)
class DmTensor(Redistributable, Movable):
    """A tensor in the slices' data memory, where passes begin and end."""

    @staticmethod
    def new(
        dtype: DType,
        cluster: MappingLike,
        slice: MappingLike,
        element: MappingLike,
        *,
        chip: MappingLike | None = None,
    ) -> DmTensor:
        """A tensor whose cells are undefined until they are written."""
        recorder = current("DmTensor.new")
        return new_dm(recorder, dtype, space(recorder.topology, chip, cluster, slice), element)

    def to_dm(
        self,
        ctx: Issuer,
        slice: MappingLike,
        element: MappingLike,
        *,
        chip: MappingLike | None = None,
        cluster: MappingLike | None = None,
    ) -> DmTensor:
        """Copies into a new tensor in DM, across slices if the mappings say so."""
        chip = self.chip if chip is None else chip
        return self._to_dm(ctx, chip, self.cluster if cluster is None else cluster, slice, element)

    def to_hbm(self, ctx: Issuer, element: MappingLike, *, chip: MappingLike | None = None) -> HbmTensor:
        """Stores into a new tensor in HBM, which must hold the same digits."""
        return self._to_hbm(ctx, self.chip if chip is None else chip, element)

    def to_spm(self, ctx: Issuer, pe: MappingLike, element: MappingLike) -> SpmTensor:
        """Copies into the scratchpad. `pe` has a position for each 64 slices, and each PE holds 4 KiB."""
        if self._is_part:
            forbid("to_spm takes only a whole tensor; copy this part with to_dm_view first", until(V0_8))
        return self._to_spm(ctx, as_mapping(pe), as_mapping(element))

    def _to_spm(self, ctx: Issuer, pe: Mapping, element: Mapping) -> SpmTensor:
        source, (where, view) = self._cells("to_spm"), scratchpad.new_spm(self, pe, element)
        scratchpad.move(ctx, source, view, where, "to_spm")
        return SpmTensor(self._recorder, view, element, where, pe)

    def to_dm_pcopy(self, ctx: Issuer, slice: MappingLike, element: MappingLike) -> DmTensor:
        """`to_dm` as a parallel copy, on `ctx.sub`."""
        source, where = self._cells("to_dm_pcopy"), self._space
        if as_mapping(slice) != self.slice:
            where = space(self._recorder.topology, self.chip, self.cluster, slice)
        target = new_dm(self._recorder, self.dtype, where, element)
        parallel_copy(ctx, source, target._view, "to_dm_pcopy")
        _forbid_pcopy("to_dm_pcopy")
        return target

    def to_dm_view_pcopy(self, ctx: Issuer, target: DmTensor) -> None:
        """`to_dm_view` as a parallel copy, on `ctx.sub`. It makes no copies along new digits."""
        step = "to_dm_view_pcopy"
        parallel_copy(ctx, self._cells(step), writable(target, DmTensor, f"the target of {step}"), step)
        _forbid_pcopy(step)

    def memset(self, value: Real, ctx: Issuer) -> None:
        """Sets every live cell, on `ctx.sub`. A float is rounded to the tensor's type."""
        memset(ctx, writable(self, DmTensor, "the tensor of memset"), value)

    def chip_tile(
        self, start: Start, index: MappingLike, length: Whole, chip: MappingLike | None = None
    ) -> DmTensor:
        """`tile` along the Chip mapping."""
        return self._tile("chip", (start, index, length), chip)

    def cluster_tile(
        self, start: Start, index: MappingLike, length: Whole, cluster: MappingLike | None = None
    ) -> DmTensor:
        """`tile` along the Cluster mapping."""
        return self._tile("cluster", (start, index, length), cluster)

    def slice_tile(
        self, start: Start, index: MappingLike, length: Whole, slice: MappingLike | None = None
    ) -> DmTensor:
        """`tile` along the Slice mapping. A pass over it runs in those slices, and its result stays."""
        return self._tile("slice", (start, index, length), slice)

    def _tile(
        self,
        level: Literal["chip", "cluster", "slice"],
        window: tuple[Start, MappingLike, Whole],
        given: MappingLike | None,
    ) -> DmTensor:
        view, where = self._cells(f"{level}_tile"), self._space.tile(level, window, given, self._writable)
        view = attrs.evolve(view, space=where.mapping, first_unit=where.shift)
        tile = attrs.evolve(self, view=view, space=where, is_part=True)
        if level == "slice":
            return attrs.evolve(tile, unwritable_on_card=_SLICE_TILE)
        return tile if given is None else tile._with_holes(as_mapping(given), where.held(level))

    def reshape(
        self,
        cluster: MappingLike,
        slice: MappingLike,
        element: MappingLike,
        *,
        chip: MappingLike | None = None,
    ) -> DmTensor:
        """The same bytes under mappings of the same sizes. Nothing moves, so it is no transpose."""
        where = self._space.reshape(self.chip if chip is None else chip, cluster, slice)
        view = views.reshape(self._cells("reshape"), where.mapping, element)
        return attrs.evolve(self, view=view, element=as_mapping(element), space=where)

    def unpad(self, element: MappingLike) -> DmTensor:
        """A view whose Element has less padding after the last cell."""
        element = as_mapping(element)
        view = views.unpad(self._cells("unpad"), element)
        return attrs.evolve(self, view=view, element=element, unwritable_on_card=_UNPADDED, is_part=True)

    def dma_scatter(self, index: HbmTensor, output: HbmTensor, key: MappingLike | None = None) -> None:
        """Stores a row for each cell of `key`, where an i32 index in HBM says: at an offset in bytes.

        `key` is by default what the index holds and the output lacks. Of rows that collide, the last stays.
        """
        self._cells("dma_scatter")
        readable(index, HbmTensor, "the index of dma_scatter")
        writable(output, HbmTensor, "the output of dma_scatter")
        older_indexed.scatter(self, index, output, given_mapping(key))

    def dma_scatter_unscaled(
        self, index: DmTensor, output: HbmTensor, key: MappingLike | None = None
    ) -> NoReturn:
        """Always refused: the vendor's SDK declares it and cannot compile it."""
        raise ConstraintError(
            "the vendor's SDK has no working dma_scatter_unscaled; use dma_scatter with byte offsets, or "
            "scatter(...).by_positions(...)"
        )

    def _with_element(self, element: MappingLike) -> DmTensor:
        return new_dm(self._recorder, self.dtype, self._space, element)


@attrs.frozen(eq=False, repr=False)
class SpmTensor(SliceTensor):
    """A tensor in the PEs' scratchpads, from which a gather or a scatter takes row numbers."""

    _MAPPINGS: ClassVar[tuple[str, ...]] = ("chip", "cluster", "pe", "element")

    pe: Mapping
    """Which cells each PE of a cluster holds."""

    def to_dm(self, ctx: Issuer, slice: MappingLike, element: MappingLike) -> DmTensor:
        """Copies into a new tensor in the DM of the same clusters."""
        source = readable(self, SpmTensor, "the source of to_dm")
        where = space(self._recorder.topology, self.chip, self.cluster, slice)
        target = new_dm(self._recorder, self.dtype, where, element)
        scratchpad.move(ctx, source, target._view, where, "to_dm")
        return target


def _forbid_pcopy(step: str) -> None:
    advice = "copy on ctx.tdma, or with a pass on ctx.sub"
    forbid(f"{step} is of no use: no SDK compiles it, and {V0_7} removes it; {advice}", until(V0_6))


def new_dm(recorder: Recorder, dtype: DType, where: Space, element: MappingLike) -> DmTensor:
    check_storable(dtype)
    element = as_mapping(element)
    if element.size % (word := dtype.elements(DM_WORD_BYTES)):
        doubt(
            f"the vendor's compiler takes a tensor in DM only if each slice's share is a multiple of "
            f"{DM_WORD_BYTES} B, and {element!r} is {in_bytes(dtype, element.size)} of {dtype}; use "
            + padding_advice(element, round_up(element.size, word))
        )
    return DmTensor(recorder, new_view(recorder, Memory.DM, dtype, where, element), element, where)


def new_hbm(
    recorder: Recorder,
    dtype: DType,
    chip: MappingLike | None,
    element: MappingLike,
    name: str | None = None,
    location: Location | None = None,
) -> HbmTensor:
    check_storable(dtype)
    chip, element = chip_mapping(recorder.topology, chip), as_mapping(element)
    label = checked_label(Memory.HBM, dtype, chip, element)
    buffer = recorder.allocate(Memory.HBM, dtype.nbytes(element.size), name or label, location)
    return HbmTensor(recorder, View(buffer, dtype, chip, element), element, chip)
