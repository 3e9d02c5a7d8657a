"""The contraction of two tensors, wherever they lie."""

from collections.abc import Iterable
from math import prod
from typing import Any

import attrs

from rngd_jit import (
    ArgumentError,
    Axis,
    Context,
    DmTensor,
    DType,
    HbmTensor,
    Mapping,
    Padding,
    bf16,
    f8e4m3,
    f8e5m2,
    f32,
    i8,
    i32,
    m,
    resize,
)
from rngd_jit.chip import DM_BYTES, LANES
from rngd_jit.mapping import digits
from rngd_jit.mapping.terms import Symbol, has_padding, rekind, symbols, weighted
from rngd_jit.origin import block

from ..planning import program
from ..planning.dense import no_plan
from ..planning.passes import converted
from ..planning.plan import Plan, word
from ..planning.problem import (
    Dim,
    Dims,
    Operand,
    Placement,
    Problem,
    Windows,
    axis_named,
    row_major,
    wants_even_tiles,
)
from ..planning.search import best_plans
from ..planning.sizing import MODEL
from ..planning.staging import aligned, staged
from .moving import Tensor, place, store
from .multiplying import in_place
from .shapes import joint_shape

_LEAST_PLAN = MODEL.launch_cycles + 2 * MODEL.pass_cycles + MODEL.store_cycles + MODEL.final_sync_cycles
"""The cycles that a plan is charged before it has done any work."""


@attrs.frozen
class _Strided(Operand):
    """In HBM with each axis in one piece, like a tile or a tensor with padded rows."""

    element: Mapping

    def blank(self, ctx: Context) -> HbmTensor:
        return HbmTensor.new(self.dtype, self.element)


@attrs.frozen
class _OnChip(Operand):
    where: Placement

    @property
    def is_late(self) -> bool:
        return True

    @property
    def untiled(self) -> Dims:
        return self.dims

    def blank(self, ctx: Context) -> DmTensor:
        """Two short passes make it late, so that no plan counts on moving it ahead of a long load."""
        cluster, slices, element = self.where
        Cell = axis_named("Sketched", element.size)
        Word = resize(Cell, min(Cell.size, word(self.dtype)))

        def copied(source: DmTensor) -> Any:
            return ctx.main.begin(source).fetch(m[1], Word).collect().commit_trim(Word)

        whole, first = (DmTensor.new(self.dtype, cluster, slices, each) for each in (Cell, Word))
        copied(copied(first).commit()).commit_view(whole.tile(0, Cell, Word.size))
        return whole.reshape(*self.where)

    def load(self, ctx: Context, data: Any, windows: Windows, where: Placement) -> DmTensor:
        return place(ctx, data, *where)


@block
def contract(ctx: Context, a: Tensor, b: Tensor, *, over: Axis | Iterable[Axis]) -> Tensor:
    """The sum of `a * b` over an axis or several, in f32, or for i8 in i32. It stays in DM if it fits.

    Axes that both have and that are not summed are batches. An f32 operand is first rounded to the other's
    type, or to bf16 if both are f32, and an 8-bit float beside bf16 is widened.
    """
    for name, tensor in (("a", a), ("b", b)):
        if not isinstance(tensor, HbmTensor | DmTensor):
            raise ArgumentError(f"{name} of contract is a tensor in HBM or DM, not {tensor!r}")
    dtype, result = _multiplied(a.dtype, b.dtype), _kept(_dims(a), _dims(b), over)
    tensors = [_rounded(ctx, tensor, dtype) for tensor in (a, b)]
    out = f32 if dtype.is_float else i32

    def planned(*operands: Operand) -> tuple[float, Plan | None]:
        for stays in (True, False):
            problem = Problem(operands[0], operands[1], result, dtype, out, stays=stays, shares_memory=True)
            found = best_plans(problem)
            if found and not found[0].plan.is_even and wants_even_tiles(ctx):
                found = best_plans(attrs.evolve(problem, wants_even_tiles=True))
            if found:
                return found[0].cycles, found[0].plan
        return float("inf"), None

    summed = [each for each in joint_shape(a, b) if all(each.name != dim.name for dim in result)]
    product = in_place(ctx, tensors[0], tensors[1], summed)
    if product and product.cycles <= _LEAST_PLAN:
        return product.run()
    cycles, plan = planned(*map(_as_it_lies, tensors))
    if product and product.cycles <= cycles:
        return product.run()
    # What is on the chip cannot be cut into tiles, so much of it may be better off in HBM.
    on_chip = [
        each.dtype.nbytes(prod(dim.size for dim in _dims(each)))
        for each in tensors
        if isinstance(each, DmTensor)
    ]
    if on_chip and (plan is None or max(on_chip) > DM_BYTES):
        through_hbm, other = planned(*map(_in_hbm, tensors))
        if through_hbm + sum(on_chip) / MODEL.hbm_write_bytes_per_cycle + MODEL.reload_sync_cycles < cycles:
            plan = other
    if plan is None:
        raise no_plan(tuple(dict.fromkeys(_dims(a) + _dims(b))))
    problem = plan.roles.problem
    data = [_data(ctx, tensor, operand) for tensor, operand in zip(tensors, problem.operands, strict=True)]
    return program.staying(ctx, plan, data) if problem.stays else program.stored(ctx, plan, data)


def _multiplied(a: DType, b: DType) -> DType:
    floats = {a, b} <= {bf16, f8e4m3, f8e5m2, f32}
    narrow = {a, b} - {f32}
    if floats and (bf16 in narrow or len(narrow) != 1):
        return bf16
    if floats or a == b == i8:
        return narrow.pop()
    raise ArgumentError(
        f"contract multiplies i8 by i8, or any two of bf16, f8 and f32, not {a} by {b}; cast one"
    )


def _dims(tensor: Tensor) -> Dims:
    """In the order of their lowest digits, so that the last is the one that rows run along."""
    levels = (tensor.cluster, tensor.slice) if isinstance(tensor, DmTensor) else ()
    terms = tuple(term for level in (*levels, tensor.element) for term in level.terms)
    sizes = digits.extents(digits.ungrouped(terms))
    order = reversed(dict.fromkeys(reversed(symbols(terms))))
    return tuple(Dim(each.name, sizes.get(each, each.size), each.size) for each in order)


def _kept(a: Dims, b: Dims, over: Axis | Iterable[Axis]) -> Dims:
    summed = tuple(over) if isinstance(over, tuple | list) else (over,)
    dims: dict[str, Dim] = {}
    for dim in a + b:
        if dims.setdefault(dim.name, dim) != dim:
            ours = dims[dim.name]
            raise ArgumentError(
                f"axis {dim.name} has {ours.size:,} of {ours.whole:,} positions in a, and {dim.size:,} of "
                f"{dim.whole:,} in b; contract matches axes by name, so rename one with reshape"
            )
    names = []
    for axis in summed:
        if not isinstance(axis, Axis):
            raise ArgumentError(f"over is an axis or a tuple of them, not {axis!r}")
        if axis.size > 1 and (axis.name not in dims or dims[axis.name].whole != axis.size):
            known = ", ".join(f"{dim.name} = {dim.whole:,}" for dim in dims.values())
            raise ArgumentError(f"cannot sum over {axis.name} = {axis.size:,}: the operands have {known}")
        names.append(axis.name)
    batch = tuple(dim for dim in a if dim in b)
    return tuple(dim for dim in dict.fromkeys(batch + a + b) if dim.name not in names)


def _is_whole(tensor: Tensor) -> bool:
    return not tensor._is_part and not has_padding(tensor.element.terms, Padding.Bottom)


def _rounded(ctx: Context, tensor: Tensor, dtype: DType) -> Tensor:
    """Before it is copied to many slices, if it is on the chip. Otherwise the plan converts each tile."""
    if (
        isinstance(tensor, HbmTensor)
        or tensor.dtype != f32
        or tensor.element.size % LANES
        or not _is_whole(tensor)
    ):
        return tensor
    halves, units = axis_named("Half", tensor.cluster.size), axis_named("Unit", tensor.slice.size)
    cells = tensor.reshape(halves, units, axis_named("Cell", tensor.element.size))
    return converted(ctx, cells, dtype).reshape(tensor.cluster, tensor.slice, _opened(tensor.element))


def _opened(mapping: Mapping) -> Mapping:
    """With a tile's holes as plain padding."""
    is_tile = has_padding(mapping.terms, Padding.Bottom)
    return Mapping(rekind(mapping.terms, Padding.Bottom, Padding.Top)) if is_tile else mapping


def _as_it_lies(tensor: Tensor) -> Operand:
    if isinstance(tensor, HbmTensor):
        return _in_hbm(tensor)
    where = Placement(*map(_opened, (tensor.cluster, tensor.slice, tensor.element)))
    return _OnChip(_dims(tensor), tensor.dtype, where)


def _in_hbm(tensor: Tensor) -> Operand:
    """As it is if it can be loaded in tiles, and else as a row-major copy."""
    dims = _dims(tensor)
    if isinstance(tensor, HbmTensor) and tensor.element != row_major(dims):
        live = [(term, weight) for term, weight in weighted(tensor.element.terms) if term.live > 1]
        in_one_piece = len(live) == len(dims) and all(
            isinstance(t.atom, Symbol) and t.stride == 1 for t, _ in live
        )
        weights = [weight for _, weight in live]
        if (
            in_one_piece
            and weights[-1:] == [1]
            and all(each % word(tensor.dtype) == 0 for each in weights[:-1])
        ):
            pitch = weights[-2] if len(weights) > 1 else 0
            return _Strided(dims, tensor.dtype, _opened(tensor.element), pitch=pitch)
    return aligned(dims, tensor.dtype)


def _data(ctx: Context, tensor: Tensor, operand: Operand) -> Tensor:
    if isinstance(operand, _Strided | _OnChip):
        return tensor
    if isinstance(tensor, HbmTensor) and tensor.element == row_major(operand.dims):
        return staged(ctx, tensor, operand)
    return store(ctx, tensor, row_major(operand.dims, operand.pitch))
