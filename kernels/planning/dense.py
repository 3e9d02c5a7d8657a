"""A contraction of whole row-major tensors in HBM, as the library's factories have them."""

from collections.abc import Sequence
from itertools import pairwise
from math import prod
from typing import Any

import attrs

from rngd_jit import ArgumentError, Context, DType, HbmTensor, bf16, chip, f8e4m3, f8e5m2, f32, i8, i32

from .._common import check_choice
from . import program
from .plan import Plan
from .problem import Dim, Dims, Operand, Problem, row_major, wants_even_tiles
from .search import best_plans
from .staging import aligned, staged

DTYPES = (i8, f8e4m3, f8e5m2, bf16)


def dense_problem(a: Dims, b: Dims, result: Dims, dtype: DType, out: DType | None = None) -> Problem:
    check_choice("dtype", dtype, DTYPES)
    results = (f32, bf16) if dtype.is_float else (i32,)
    out = results[0] if out is None else out
    check_choice(f"out, for a product of {dtype},", out, results)
    a, b, result = merged(a, b, result)
    return Problem(aligned(a, dtype), aligned(b, dtype), result, dtype, out)


def dims(**sizes: int) -> Dims:
    return tuple(Dim.of(name, int(size)) for name, size in sizes.items())


def merged(*tensors: Dims) -> list[Dims]:
    """Without dimensions of size 1, and with those as one that are neighbours wherever either occurs."""
    found = [tuple(dim for dim in dims if dim.size > 1) for dims in tensors]
    for dims in found:
        for outer, inner in pairwise(dims):
            holders = [each for each in found if outer in each or inner in each]
            if all((outer, inner) in pairwise(each) for each in holders):
                both = Dim.of(f"{outer.name}_{inner.name}", outer.size * inner.size)
                return merged(
                    *(tuple(both if d == outer else d for d in each if d != inner) for each in found)
                )
    return found


def check_fits(*tensors: tuple[Dims, DType]) -> None:
    nbytes = sum(dtype.nbytes(prod(dim.size for dim in dims)) for dims, dtype in tensors)
    if nbytes > chip.HBM_BYTES:
        raise ArgumentError(
            f"the operands and the result need {nbytes:,} B and HBM has {chip.HBM_BYTES:,}; "
            "multiply a part of the rows or columns at a time"
        )


def no_plan(dims: Dims) -> ArgumentError:
    sizes = ", ".join(f"{dim.name} = {dim.size:,}" for dim in dims)
    return ArgumentError(f"no plan fits a contraction of {sizes} into the chip's memories and sequencers")


def plans(problem: Problem, count: int = 1) -> list[Plan]:
    """The best first."""
    check_fits(
        *((each.dims, each.dtype) for each in problem.operands if type(each) is Operand),
        (problem.result, problem.out),
    )
    if not (found := best_plans(problem, count)):
        raise no_plan(problem.dims)
    return [each.plan for each in found]


def multiply(ctx: Context, plan: Plan, *data: Any) -> HbmTensor:
    """The result as a new tensor. A plain operand's data is dense, whatever its axes are called."""
    if not plan.is_even and wants_even_tiles(ctx):
        (plan,) = plans(attrs.evolve(plan.roles.problem, wants_even_tiles=True))
    return program.stored(ctx, plan, _loadable(ctx, plan.roles.problem.operands, data))


def _loadable(ctx: Context, operands: Sequence[Operand], data: Sequence[Any]) -> list[Any]:
    return [
        staged(ctx, each.reshape(row_major(operand.dims)), operand) if type(operand) is Operand else each
        for operand, each in zip(operands, data, strict=True)
    ]
