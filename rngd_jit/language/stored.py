"""What every tensor has, whichever memory holds it."""

from __future__ import annotations

from typing import TYPE_CHECKING, ClassVar, Self, TypeVar

import attrs

from rngd_jit.dtypes import DType
from rngd_jit.errors import ConstraintError
from rngd_jit.isa.memory import Memory, View
from rngd_jit.language.checks import check_distinct, expect, wrong_type
from rngd_jit.language.recorder import Recorder, forbid
from rngd_jit.language.space import Space
from rngd_jit.language.traced import Traced
from rngd_jit.mapping import Mapping, Padding, memoised
from rngd_jit.mapping.terms import has_padding

NO_ARITHMETIC = "a tensor is no NumPy array: compute in a pass, or with a block of rngd_kernels.ops"


@attrs.frozen(eq=False, repr=False)
class Tensor(Traced):
    """Cells of a buffer, under the mappings that the user declared for them."""

    _MAPPINGS: ClassVar[tuple[str, ...]] = ("chip", "element")

    _recorder: Recorder
    _view: View
    element: Mapping
    """The order of the cells within one memory."""
    _writable: bool = attrs.field(default=True, kw_only=True)
    _unwritable_on_card: str = attrs.field(default="", kw_only=True)
    """Why the vendor's SDK cannot write through this view, and what to change."""
    _is_part: bool = attrs.field(default=False, kw_only=True)
    """Whether it is a tile, or otherwise something that the vendor's SDK has only as a view."""

    @property
    def dtype(self) -> DType:
        """The type of its cells."""
        return self._view.dtype

    def view(self) -> Self:
        """The same cells, to be read only."""
        return attrs.evolve(self, writable=False)

    def _type(self) -> tuple[DType, dict[str, Mapping]]:
        return self._view.dtype, {name: getattr(self, name) for name in self._MAPPINGS}

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.dtype} {self.element!r}>"

    if not TYPE_CHECKING:  # a type checker that saw this would accept a subscript
        __iter__ = None

        def __getitem__(self, _):
            raise TypeError(
                f"{self!r} takes no subscript; use tile(start, Axis, length) for a range, or gather in HBM "
                "for the rows that an index picks"
            )

        def __add__(self, other):
            if isinstance(other, Tensor | int | float):
                raise TypeError(f"{self!r} takes no operator, since {NO_ARITHMETIC}")
            return NotImplemented

        __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __truediv__ = __matmul__ = __add__


@attrs.frozen(eq=False, repr=False)
class SliceTensor(Tensor):
    """A tensor in a memory that each slice has."""

    _MAPPINGS: ClassVar[tuple[str, ...]] = ("chip", "cluster", "slice", "element")

    _space: Space

    @property
    def chip(self) -> Mapping:
        """Which cells each chip holds."""
        return self._space.chip

    @property
    def cluster(self) -> Mapping:
        """Which cells each cluster of a chip holds."""
        return self._space.cluster

    @property
    def slice(self) -> Mapping:
        """Which cells each slice of a cluster holds."""
        return self._space.slice

    @property
    def hides_slices(self) -> bool:
        """Whether it is a tile of chips, clusters or slices, and so may start past the first slice."""
        return self._space.shift != 0 or has_padding(self._space.mapping.terms, Padding.Bottom)


T = TypeVar("T", bound=Tensor)


def readable(tensor: object, kind: type[T], what: str) -> View:
    """The cells of an argument, which must be this kind of tensor and of the kernel being traced."""
    checked = expect(tensor, kind, what)
    checked._recorder.check_current(what)
    return checked._view


def held_in(tensor: object, memory: Memory, what: str) -> View:
    """`readable`, for a step that knows the tensor's memory and not its class."""
    if not isinstance(tensor, Tensor) or tensor._view.buffer.memory is not memory:
        raise wrong_type(tensor, f"{memory.name.title()}Tensor", what)
    return readable(tensor, Tensor, what)


def mutable(tensor: object, kind: type[T], what: str) -> View:
    """`readable`, for an argument that may be written."""
    if not expect(tensor, kind, what)._writable:
        raise ConstraintError(f"{what} is a read-only view(); use the tensor itself or its view_mut()")
    return readable(tensor, kind, what)


def writable(tensor: T, kind: type[T], what: str) -> View:
    """`readable`, for an argument that is written."""
    view = mutable(tensor, kind, what)
    if tensor._unwritable_on_card:
        forbid(f"{what} {tensor._unwritable_on_card}")
    return view


def check_whole(step: str, **tensors: Tensor) -> None:
    """For a step that the vendor's SDK has only for tensors, and not for their views."""
    for role, tensor in tensors.items():
        if tensor._is_part:
            forbid(
                f"the vendor's SDK takes only a whole tensor as the {role} of {step}, and this is a tile or "
                "a padded view; give the whole tensor, or use a copy of this part"
            )


@memoised
def checked_label(memory: Memory, dtype: DType, space: Mapping, element: Mapping) -> str:
    """Of a new buffer, whose mappings it checks."""
    check_distinct(space.terms + element.terms, f"the {memory.name} tensor")
    return f"{dtype} {element!r}"


def new_view(recorder: Recorder, memory: Memory, dtype: DType, where: Space, element: Mapping) -> View:
    """All of a new buffer on the chip."""
    buffer = recorder.allocate(
        memory, dtype.nbytes(element.size), checked_label(memory, dtype, where.mapping, element)
    )
    return View(buffer, dtype, where.mapping, element, first_unit=where.shift)
