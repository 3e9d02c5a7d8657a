"""Loops over tiles: unrolled, so that rounds overlap, unless that would take long to trace."""

from collections.abc import Iterator
from functools import partial
from math import prod
from typing import cast

from rngd_jit import Context
from rngd_jit.compiler.sketch import Rounds

MOST_UNROLLED = 256
"""Rounds of a whole nest. At 8 MiB a tile, that is 2 GiB."""
TOGETHER = 32
"""The rounds that a longer nest unrolls between two barriers, each of which costs up to one round's time."""


def nest(ctx: Context, *counts: int, peeled: int | None = None) -> list[Rounds]:
    """What to count with in place of `range`, in each of some nested loops, outermost first.

    An index may be a rolled loop's, and so serves only as a tile's start. The loop at depth `peeled` gives
    its first as a plain 0.
    """
    if prod(counts) <= MOST_UNROLLED:
        return [range] * len(counts)
    return [
        partial(rolled, ctx, max(1, TOGETHER // prod(counts[depth + 1 :])), int(depth == peeled))
        for depth in range(len(counts))
    ]


def rounds(ctx: Context, count: int) -> Iterator[int]:
    """The same for a loop that stands alone."""
    yield from nest(ctx, count)[0](count)


def rolled(ctx: Context, together: int, plain: int, count: int) -> Iterator[int]:
    """Counts so many at a time in a rolled loop. At least the first `plain` are Python's own numbers."""
    groups, odd = divmod(count - plain, together)
    if groups < 2:
        yield from range(count)
        return
    yield from range(plain + odd)
    for group in ctx.range(groups):
        for at in range(together):
            yield cast(int, group * together + (plain + odd + at))
