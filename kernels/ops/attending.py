"""Attention inside a kernel: some queries against a cache, or a whole prompt against itself."""

from __future__ import annotations

from functools import lru_cache
from math import inf
from numbers import Real
from typing import NamedTuple

from rngd_jit import (
    ArgumentError,
    Axis,
    Context,
    DmTensor,
    DType,
    HbmTensor,
    Mapping,
    axes,
    bf16,
    i32,
    m,
)
from rngd_jit.chip import Topology
from rngd_jit.compiler import sketch
from rngd_jit.origin import block

from ._attention_loops import Attention, Axes, Operands
from ._attention_plan import LARGEST_HEAD, Plan, Problem, floor, plans
from ._cutting import axes_of
from .moving import Tensor, place, store

_MOST_TIMED = 4
_MOST_TRACED = 12
"""Chunks, of all the plans that are costed in full."""
_NEAR = 1.3
"""A plan is costed in full only if its floor is at most so many times the lowest."""


class _Shape(NamedTuple):
    """All of an operand that a plan's cost depends on."""

    dtype: DType
    where: tuple[Mapping, Mapping] | None
    element: Mapping

    @classmethod
    def of(cls, x: Tensor) -> _Shape:
        return cls(x.dtype, (x.cluster, x.slice) if isinstance(x, DmTensor) else None, x.element)

    def new(self) -> Tensor:
        return (
            DmTensor.new(self.dtype, *self.where, self.element)
            if self.where
            else HbmTensor.new(self.dtype, self.element)
        )


@block
def attention(
    ctx: Context,
    q: Tensor,
    keys: Tensor,
    values: Tensor,
    mask: Tensor,
    *,
    head: Axis,
    own: tuple[Tensor, Tensor] | None = None,
    scale: float | None = None,
) -> Tensor:
    """`softmax(q @ keys.T * scale) @ values`, in bf16 and with the axes of `q`.

    The i32 `mask` has one axis, that of the keys: 1 shows a key and 0 hides it. Hidden ones must be finite.
    `keys` and `values` may have one more axis, for key heads. `q` has that too, and may have one of its own.

    `own` is one more key and value for each head, always shown. A new token's can so be used at once, while
    they are still on their way to the cache. `scale` is by default `head.size ** -0.5`.
    """
    if len(found := _axes_of(mask)) > 1:
        raise ArgumentError(f"the mask has one axis, that of the keys, not {_names(found)}")
    if own is not None and (not isinstance(own, tuple) or len(own) != 2):
        raise ArgumentError(f"own is a key and a value, not {own!r}")
    over = found[0] if found else axes(Keys=1)[0]
    return attended(ctx, Operands(q, keys, values, mask, *own or ()), over, head, scale)


@block
def causal_attention(
    ctx: Context, q: Tensor, k: Tensor, v: Tensor, *, tokens: Axis, head: Axis, scale: float | None = None
) -> Tensor:
    """Each token's attention to itself and to those before it, in bf16 and with the axes of `q`.

    `k` and `v` may have one more axis, for key heads. `q` has that too, and may have one of its own, for the
    heads that share a key head.
    """
    return attended(ctx, Operands(q, k, v), tokens, head, scale)


def _axes_of(x: Tensor) -> list[Axis]:
    if not isinstance(x, HbmTensor | DmTensor):
        raise ArgumentError(f"attention takes tensors in HBM or DM, not {x!r}")
    return [axis for axis in axes_of(x) if axis.size > 1]


def _names(some: list[Axis]) -> str:
    return ", ".join(axis.name for axis in some) or "none"


def _matched(given: Operands, keys: Axis, head: Axis) -> Axes:
    """The part that each axis plays."""
    if not isinstance(keys, Axis) or not isinstance(head, Axis) or (keys == head and head.size > 1):
        raise ArgumentError(
            f"attention needs an axis for the keys and another for the head, not {keys!r} and {head!r}"
        )
    heads = next((axis for axis in _axes_of(given.keys) if axis not in (keys, head)), axes(Heads=1)[0])
    rows = next((axis for axis in _axes_of(given.q) if axis not in (heads, keys, head)), axes(Rows=1)[0])
    asking = [keys] * (given.mask is None)
    wanted = [*asking, heads, rows, head], *[[heads, keys, head]] * 2, [keys], *[[heads, head]] * 2
    for name, x, expected in zip(given._fields, given, wanted, strict=True):
        if x is None:
            continue
        expected, dtype = [axis for axis in expected if axis.size > 1], i32 if name == "mask" else bf16
        if set(found := _axes_of(x)) != set(expected):
            raise ArgumentError(
                f"attention's {name} must have the axes {_names(expected)}, not {_names(found)}"
            )
        if x.dtype != dtype:
            raise ArgumentError(f"attention's {name} must be {dtype}, not {x.dtype}; cast it first")
    return Axes(heads, rows, keys, head)


def attended(
    ctx: Context, given: Operands, keys: Axis, head: Axis, scale: float | None, is_even: bool = False
) -> Tensor:
    """Either kind, which is causal if there is no mask."""
    named = _matched(given, keys, head)
    if ctx.topology != Topology():
        raise ArgumentError(f"attention is laid out for {Topology()}, and this kernel has {ctx.topology}")
    if scale is not None and not (isinstance(scale, Real) and 0 < scale < inf):
        raise ArgumentError(f"scale must be a positive number, not {scale!r}")
    sizes = named.heads.size, named.rows.size, keys.size, head.size
    problem = Problem(
        *sizes, is_causal=given.mask is None, has_own=given.own_key is not None, is_even=is_even
    )
    plan = chosen(problem, named, tuple(x if x is None else _Shape.of(x) for x in given))
    return Attention(ctx, plan, named, scale or head.size**-0.5).run(given)


def check_head(size: int) -> None:
    if size > LARGEST_HEAD:
        raise ArgumentError(f"head_size may be at most {LARGEST_HEAD}, not {size}")


@lru_cache(maxsize=256)
def candidates(problem: Problem) -> list[Plan]:
    """The plans that fit, the most promising first, or else an error."""
    check_head(problem.size)
    if not (found := plans(problem)):
        raise ArgumentError(
            f"heads / kv_heads is {problem.rows:,}, and so many queries do not fit the TRFs of a cluster; "
            "take fewer at a time"
        )
    return found


@lru_cache(maxsize=256)
def chosen(problem: Problem, named: Axes, shapes: tuple[_Shape | None, ...]) -> Plan:
    """Floors decide between long plans. Short ones are mostly start-up and waits, and are timed in full."""
    found = candidates(problem)
    near = [plan for plan in found if floor(plan) <= _NEAR * floor(found[0])]
    # The floors do not know where the operands lie, so each way to use the clusters gets its turn.
    firsts = {plan.across: plan for plan in reversed(near)}.values()
    timed, budget = [], _MOST_TRACED
    for plan in [*dict.fromkeys([found[0], *firsts, *near])][:_MOST_TIMED]:
        if (budget := budget - plan.chunks * problem.heads // plan.heads) < 0:
            break
        timed.append(plan)

    def cycles(plan: Plan) -> int:
        def whole(ctx: Context, _: object) -> None:
            given = Operands._make(shape and shape.new() for shape in shapes)
            result, q = Attention(ctx, plan, named, 1.0).run(given), given.q
            if isinstance(q, DmTensor):
                place(ctx, result, q.cluster, q.slice, q.element)
            else:
                store(ctx, result, m[*axes_of(q)])

        return sketch.predict(whole)

    return min(timed, key=cycles) if len(timed) > 1 else found[0]
