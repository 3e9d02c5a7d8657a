"""Runs a block: on the chip where that has room, and else through HBM, a tile at a time."""

from collections.abc import Sequence

import attrs

from rngd_jit import ArgumentError, Context, DmTensor, DType, HbmTensor, Mapping, MappingError, m
from rngd_jit.mapping import MappingLike
from rngd_jit.mapping.terms import symbols

from .._common import ceil_div
from .._loops import nest
from .choosing import Chooser, Job, Plan
from .frames import Frame
from .layouts import Shape, Tensor
from .moving import store, unshifted, write
from .routes import row_major
from .shapes import Windows, joint_shape, merged, tile, windows
from .trials import one_chip

Target = HbmTensor | MappingLike
"""A tensor or a tile to write, or the element of a new tensor."""


def run(ctx: Context, job: Job, operands: Sequence[Tensor], out: Target | None = None) -> Tensor:
    shape = joint_shape(*operands)
    operands = [x if job.moves else unshifted(ctx, x) for x in operands]
    chips = operands[0].chip
    if any(x.chip != chips for x in operands) or not set(job.over).isdisjoint(chips.axes):
        raise MappingError("a block's operands must have the same Chip mapping, and it reduces within a chip")
    kept = {axis: positions for axis, positions in shape.items() if not (job.drops and axis in job.over)}
    y = None if out is None else _target(out, job.dtype, kept, chips)
    if y is None or any(isinstance(x, DmTensor) for x in operands):
        is_store = job.moves and y is not None
        layout = None if is_store else Chooser(job, operands, y, one_chip(ctx)).on_chip()
        if is_store or layout:
            result = job.compute(Frame(ctx, layout, job.over), *operands) if layout else operands[0]
            if y is not None:
                write(ctx, result, y)
            return result if y is None else y
    if y is None:
        y = HbmTensor.new(job.dtype, row_major(kept, job.dtype), chip=chips)
    spilled = [
        x if isinstance(x, HbmTensor) else store(ctx, x, row_major(joint_shape(x), x.dtype)) for x in operands
    ]
    (*flat, target), over = merged([*spilled, y], job.over)
    _stream(ctx, Chooser(attrs.evolve(job, over=over), flat, target, one_chip(ctx)))
    return y


def _target(out: Target, dtype: DType, shape: Shape, chips: Mapping) -> HbmTensor:
    if isinstance(out, DmTensor):
        raise ArgumentError("a block's target is a tensor in HBM, or a mapping for one; place moves to DM")
    y = out if isinstance(out, HbmTensor) else HbmTensor.new(dtype, out, chip=chips)
    if y.dtype != dtype:
        raise ArgumentError(f"the result is {dtype} and the target is {y.dtype}; cast it first")
    if joint_shape(y) != shape:
        raise MappingError(
            f"the result has {Mapping(m[1, *shape.values()].terms)!r} and the target has {y.element!r}; "
            "they must have the same axes, in any order"
        )
    return y


def _stream(ctx: Context, work: Chooser) -> None:
    """Each tile loads while the one before is worked on. An operand that no tile cuts is loaded once."""
    plan = work.streamed()
    first, cuts = Frame(ctx, work.layout(plan), work.job.over), plan.lengths.items()
    operands = [x if plan.lengths.keys() & symbols(x.element.terms) else first.take(x) for x in work.operands]
    loops = nest(ctx, *(ceil_div(work.shape[axis].size, length) for axis, length in cuts))
    for where in windows(work.shape, list(zip(cuts, loops, strict=True))):
        _one_tile(ctx, work, plan, operands, where)


def _one_tile(ctx: Context, work: Chooser, plan: Plan, operands: Sequence[Tensor], where: Windows) -> None:
    assert work.y is not None
    layout = work.layout(plan, {axis: length for axis, (_, length) in where.items()})
    *parts, target = (tile(x, work.shape, where) for x in (*operands, work.y))
    assert isinstance(target, HbmTensor)
    write(ctx, work.job.compute(Frame(ctx, layout, work.job.over), *parts), target)
