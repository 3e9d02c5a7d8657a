"""What is to be contracted: its dimensions, and where each operand's tiles come from.

It is all plain values, so a problem can key a cache, and a sketch can make tensors like the real ones.
"""

from collections.abc import Callable, Sequence
from functools import cached_property, lru_cache
from math import prod
from typing import Any, NamedTuple

import attrs

from rngd_jit import Axis, Context, DmTensor, DType, HbmTensor, Mapping, VrfTensor, f32, i32, m, pad, resize
from rngd_jit.sdk.versions import V0_10

axis_named = lru_cache(maxsize=4096)(Axis)
"""The very same axis each time, by which the mappings made of it are remembered."""


class Dim(NamedTuple):
    """The first `size` positions of an axis that has `whole`. They differ only for a caller's tile."""

    name: str
    size: int
    whole: int

    @classmethod
    def of(cls, name: str, size: int) -> "Dim":
        return cls(name, size, size)

    @property
    def axis(self) -> Axis:
        return axis_named(self.name, self.whole)

    def first(self, count: int) -> Mapping:
        return self.axis if count == self.whole else resize(self.axis, count)


Dims = tuple[Dim, ...]


def row_major(dims: Sequence[Dim], pitch: int = 0) -> Mapping:
    """With the last padded to `pitch`, if that is longer."""
    parts = [dim.first(dim.size) for dim in dims]
    if parts and pitch > dims[-1].size:
        parts[-1] = pad(parts[-1], pitch)
    return m[(*parts, 1)] if not parts else m[tuple(parts)]


class Window(NamedTuple):
    """The part of a dimension that one tile has."""

    start: int
    size: int


Windows = dict[Dim, Window]


class Placement(NamedTuple):
    cluster: Mapping
    slice: Mapping
    element: Mapping


def wants_even_tiles(ctx: Context) -> bool:
    """Whether the kernel is held to a release before 0.10."""
    return (sdk := ctx._recorder.sdk) is not None and sdk < V0_10


def tile_of(tensor: HbmTensor, dims: Sequence[Dim], windows: Windows) -> HbmTensor:
    for dim in dims:
        if (window := windows[dim]).size < dim.size:
            tensor = tensor.tile(window.start, dim.first(dim.size), window.size)
    return tensor


@attrs.frozen
class Operand:
    """A row-major tensor in HBM whose rows start on words. Other sources are its subclasses."""

    dims: Dims
    """Outermost first, and none of size 1."""
    dtype: DType
    pitch: int = attrs.field(default=0, kw_only=True)
    """The elements from one row to the next, if rows are padded."""

    @property
    def unspread(self) -> Dims:
        """Those of which each slice must take all that a tile has."""
        return ()

    @property
    def is_late(self) -> bool:
        """Whether other work must make it first, by when DMA has begun to load the other operand."""
        return False

    @property
    def untiled(self) -> Dims:
        """Those that it cannot give in parts."""
        return ()

    @property
    def unrolled(self) -> Dims:
        """Those whose tiles must start at numbers that are known while tracing."""
        return ()

    @property
    def stacked(self) -> Dims:
        """Those of which each position takes a load of its own."""
        return ()

    def blank(self, ctx: Context) -> Any:
        """What `load` takes as `data`, for a sketch."""
        return HbmTensor.new(self.dtype, row_major(self.dims, self.pitch))

    def load(self, ctx: Context, data: Any, windows: Windows, where: Placement) -> DmTensor:
        return tile_of(data, self.dims, windows).to_dm(ctx.tdma, *where)


class Stage(NamedTuple):
    """Steps of the vector engine that sums go through, with more operands from the VRF."""

    steps: Callable[..., Any]
    """Takes the stream, those operands, and then `constants`."""
    operands: tuple[Operand, ...]
    constants: tuple[int, ...] = ()

    def __call__(self, stream: Any, operands: Sequence[VrfTensor], *more: object) -> Any:
        return self.steps(stream, *operands, *self.constants, *more)


@attrs.frozen(slots=False, cache_hash=True)
class Problem:
    """`result = sum of a * b` over the dimensions that the result lacks."""

    a: Operand
    b: Operand
    result: Dims
    dtype: DType
    """What is multiplied. An operand of another type is converted on the chip."""
    out: DType
    stays: bool = False
    """Whether the result is left in DM."""
    shares_memory: bool = False
    """Whether other work keeps tensors in DM meanwhile."""
    wants_even_tiles: bool = False
    """Whether it is for a release whose DMA may refuse a tile that does not divide its axis."""
    scaling: Stage | None = None
    """Weights the partial sums along `scaled`, and adds them up. It also takes that one's local axis."""
    scaled: Dim | None = None
    finish: Stage | None = None
    """Turns whole sums into results."""

    @property
    def sum_type(self) -> DType:
        return f32 if self.dtype.is_float else i32

    @cached_property
    def operands(self) -> tuple[Operand, ...]:
        """In the order in which their data is given."""
        stages = (stage for stage in (self.scaling, self.finish) if stage)
        return self.a, self.b, *(operand for stage in stages for operand in stage.operands)

    @cached_property
    def dims(self) -> Dims:
        return tuple(dict.fromkeys(self.result + self.a.dims + self.b.dims))

    @property
    def macs(self) -> int:
        return prod(dim.size for dim in self.dims)
