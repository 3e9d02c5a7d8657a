"""Runs scalar operations over streams: a chain of them chunk by chunk, or one of them as a reduction."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from rngd_jit.machine.engines.fused import combine
from rngd_jit.machine.engines.intrinsics import address_of, call, pointer, read_chain, read_link, read_reduce
from rngd_jit.machine.records import CHUNK, OK


def chain(operands: int, frame: int, slice_: int) -> int:
    op = read_chain(operands, 0)
    for first in range(0, op.elements, CHUNK):
        count = min(CHUNK, op.elements - first)
        for number in range(op.links):
            link = read_link(op.links_at, number)
            out, a = address_of(link.out, frame, slice_, first), address_of(link.a, frame, slice_, first)
            b, c = address_of(link.b, frame, slice_, first), address_of(link.c, frame, slice_, first)
            call(link.function, (out, a, b, c, first, count))
    return OK


def elementwise(scalar: Callable[..., Any], given: type, result: type) -> Any:
    """A link that applies a function of one to three values. Its output never overlaps its inputs, which
    lets LLVM use the vector form of the loop."""
    arity = scalar.__code__.co_argcount

    def link(out: int, a: int, b: int, c: int, _: int, count: int) -> int:
        results, xs, ys, zs = pointer(out, result), pointer(a, given), pointer(b, given), pointer(c, given)
        for n in range(count):
            if arity == 1:
                results[n] = scalar(xs[n])
            elif arity == 2:
                results[n] = scalar(xs[n], ys[n])
            else:
                results[n] = scalar(xs[n], ys[n], zs[n])
        return OK

    return link


def lookup(result: type) -> Any:
    """A link that replaces each byte by its entry in a table of 256."""

    def link(out: int, a: int, table: int, _: int, __: int, count: int) -> int:
        results, keys, entries = pointer(out, result), pointer(a, np.uint8), pointer(table, result)
        for n in range(count):
            results[n] = entries[keys[n]]
        return OK

    return link


def reduction(name: str) -> Any:
    """Folds [outer, steps, inner] over its steps in order. With `tree`, each element is first made from 4."""

    def reduce(operands: int, frame: int, slice_: int) -> int:
        op = read_reduce(operands, 0)
        source, target = address_of(op.source, frame, slice_, 0), address_of(op.target, frame, slice_, 0)
        inner, steps, stride, tree = op.inner, op.steps, op.step_stride, op.tree
        for outer in range(op.outer):
            sums = pointer(target + 4 * outer * inner, np.int32)
            for step in range(steps):
                xs = pointer(source + 4 * (outer * steps + step) * stride, np.int32)
                if tree:
                    for n in range(inner):
                        low = combine(name, xs[4 * n], xs[4 * n + 1])
                        four = combine(name, low, combine(name, xs[4 * n + 2], xs[4 * n + 3]))
                        sums[n] = combine(name, sums[n], four) if step else four
                else:
                    for n in range(inner):
                        sums[n] = combine(name, sums[n], xs[n]) if step else xs[n]
        return OK

    return reduce
