"""Matches a block's operands by their axes, and cuts them into tiles."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from math import prod

from rngd_jit import ArgumentError, Axis, DmTensor, HbmTensor, Mapping, MappingError, resize
from rngd_jit.compiler.sketch import Rounds
from rngd_jit.mapping.terms import Symbol, Term, symbols, whole

from .._tiling import pieces
from .layouts import Shape, Tensor, layout_of, shape_of
from .spreading import Counts

Windows = dict[Symbol, tuple[int, int]]
"""A tile's start and length along each axis that is cut."""


def count(shape: Shape) -> int:
    return prod(positions.size for positions in shape.values())


def joint_shape(*operands: object) -> Shape:
    """Of all the operands together. Its inner axes are those of the first among the largest."""
    shapes = []
    for x in operands:
        if not isinstance(x, HbmTensor | DmTensor):
            raise ArgumentError(f"a block takes tensors in HBM or DM, not {x!r}")
        shapes.append(shape_of(layout_of(x)))
    found: Shape = {}
    for shape in sorted(shapes, key=count, reverse=True)[::-1]:
        for axis, positions in shape.items():
            other = next((each for each in found if each.name == axis.name), None)
            if other and found.pop(other) != positions:
                sizes = " and ".join(f"{s[a].size:,}" for s in shapes for a in s if a.name == axis.name)
                raise MappingError(
                    f"operands are matched by their axes, and have {sizes} positions of {axis.name}; give "
                    "them the same axis, and take the same length of it in a tile"
                )
            found[axis] = positions
    return found


def axes_of(over: object, shape: Shape) -> tuple[Symbol, ...]:
    """Those that a block's `over` names, less any of one position."""
    given = over if isinstance(over, tuple | list) else (over,)
    if not given or not all(isinstance(each, Axis) for each in given):
        raise ArgumentError(f"over must be an axis or a tuple of axes, not {over!r}")
    named = [each.axes[0] for each in given if each.size > 1]
    if lacking := next((axis for axis in named if axis not in shape), None):
        held = ", ".join(f"{axis.name} = {axis.size:,}" for axis in shape) or "none"
        raise MappingError(f"over names {lacking.name} = {lacking.size:,}, but the tensor's axes are {held}")
    return tuple(axis for axis in shape if axis in named)


def merged(
    tensors: Sequence[HbmTensor], over: tuple[Symbol, ...]
) -> tuple[list[HbmTensor], tuple[Symbol, ...]]:
    """With one axis in place of any neighbours that all of them treat alike, and `over` likewise."""
    elements = [x.element.terms for x in tensors]

    def can_merge(pair: tuple[Term, Term]) -> bool:
        named = set(symbols(pair))
        is_whole = all(isinstance(term.atom, Symbol) and term == whole(term.atom) for term in pair)
        is_shared = all(pair in pairwise(terms) or named.isdisjoint(symbols(terms)) for terms in elements)
        return is_whole and is_shared and len(named.intersection(over)) != 1

    while pair := next(filter(can_merge, (pair for terms in elements for pair in pairwise(terms))), None):
        a, b = symbols(pair)
        both = Symbol(f"{a.name}_{b.name}", a.size * b.size)
        over = tuple(both if axis == a else axis for axis in over if axis != b)
        elements = [
            tuple(whole(both) if t == pair[0] else t for t in own if t != pair[1]) for own in elements
        ]
    pairs = zip(tensors, elements, strict=True)
    return [x if terms == x.element.terms else x.reshape(Mapping(terms)) for x, terms in pairs], over


def cut(shape: Shape, lengths: Counts) -> Shape:
    return {
        a: resize(own, lengths[a]) if lengths.get(a, own.size) < own.size else own for a, own in shape.items()
    }


def windows(shape: Shape, loops: Sequence[tuple[tuple[Symbol, int], Rounds]]) -> Iterator[Windows]:
    """Each loop is an axis with its tiles' length, and what counts them."""
    if not loops:
        yield {}
        return
    (axis, length), rounds = loops[0]
    for window in pieces(rounds, shape[axis].size, length):
        for inner in windows(shape, loops[1:]):
            yield {axis: window} | inner


def tile(x: Tensor, shape: Shape, where: Windows) -> Tensor:
    for axis, (start, length) in where.items():
        if axis in symbols(layout_of(x).terms):
            x = x.tile(start, shape[axis], length)
    return x
