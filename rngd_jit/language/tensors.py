"""Tensors in HBM, DM and the register files."""

from __future__ import annotations

from typing import Self, TypeVar

import attrs

from rngd_jit.dtypes import DType
from rngd_jit.errors import ConstraintError, Location
from rngd_jit.isa.memory import Memory, View
from rngd_jit.language.checks import check_distinct, check_storable, expect
from rngd_jit.language.dma import transfer
from rngd_jit.language.recorder import Issuer, Recorder, current
from rngd_jit.language.space import Space, chip_mapping, space
from rngd_jit.mapping import Mapping, MappingLike, as_mapping


@attrs.frozen(eq=False, repr=False)
class Tensor:
    """Cells of a buffer, under the mappings that the user declared for them."""

    _recorder: Recorder
    _view: View
    element: Mapping
    _writable: bool = attrs.field(default=True, kw_only=True)

    @property
    def dtype(self) -> DType:
        return self._view.dtype

    def view(self) -> Self:
        """The same cells, to be read only."""
        return attrs.evolve(self, writable=False)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.dtype} {self.element!r}>"


@attrs.frozen(eq=False, repr=False)
class SliceTensor(Tensor):
    """A tensor in a memory that each slice has."""

    _space: Space

    @property
    def chip(self) -> Mapping:
        return self._space.chip

    @property
    def cluster(self) -> Mapping:
        return self._space.cluster

    @property
    def slice(self) -> Mapping:
        return self._space.slice


class Movable(Tensor):
    """A tensor that DMA can read and write."""

    __slots__ = ()

    def view_mut(self) -> Self:
        """The same cells, as the target of a move or a commit."""
        writable(self, type(self), "the tensor of view_mut")
        return self

    def to_dm_view(self, ctx: Issuer, target: DmTensor) -> None:
        """Moves every cell into an existing tensor in DM. Digits that only the target has are copies."""
        self._move(ctx, writable(target, DmTensor, "the target of to_dm_view"), "to_dm_view")

    def to_hbm_view(self, ctx: Issuer, target: HbmTensor) -> None:
        """Moves every cell into an existing tensor in HBM."""
        self._move(ctx, writable(target, HbmTensor, "the target of to_hbm_view"), "to_hbm_view")

    def _move(self, ctx: Issuer, target: View, step: str) -> None:
        transfer(ctx, readable(self, Movable, f"the source of {step}"), target, step)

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


@attrs.frozen(eq=False, repr=False)
class DmTensor(SliceTensor, Movable):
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


@attrs.frozen(eq=False, repr=False)
class TrfTensor(SliceTensor):
    """The stationary operand of a contraction. `element` is what one lane holds."""

    lane: Mapping


@attrs.frozen(eq=False, repr=False)
class VrfTensor(SliceTensor):
    """An operand of the vector engine."""


T = TypeVar("T", bound=Tensor)


def readable(tensor: object, kind: type[T], what: str) -> View:
    """The cells of an argument, which must be this kind of tensor and of the kernel being traced."""
    checked = expect(tensor, kind, what)
    checked._recorder.check_current(what)
    return checked._view


def writable(tensor: object, kind: type[T], what: str) -> View:
    """`readable`, for an argument that is written."""
    if not expect(tensor, kind, what)._writable:
        raise ConstraintError(f"{what} is a read-only view(); use the tensor itself or its view_mut()")
    return readable(tensor, kind, what)


def new_view(recorder: Recorder, memory: Memory, dtype: DType, where: Space, element: Mapping) -> View:
    """All of a new buffer in DM, the TRF or the VRF."""
    check_distinct(where.mapping.terms + element.terms, f"the {memory.name} tensor")
    buffer = recorder.allocate(memory, dtype.nbytes(element.size), f"{dtype} {element!r}")
    return View(buffer, dtype, where.mapping, element, shift=where.shift)


def new_dm(recorder: Recorder, dtype: DType, where: Space, element: MappingLike) -> DmTensor:
    check_storable(dtype)
    element = as_mapping(element)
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
    check_distinct(chip.terms + element.terms, "the HBM tensor")
    label = name or f"{dtype} {element!r}"
    buffer = recorder.allocate(Memory.HBM, dtype.nbytes(element.size), label, location)
    return HbmTensor(recorder, View(buffer, dtype, chip, element), element, chip)
