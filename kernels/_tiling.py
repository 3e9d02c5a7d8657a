"""Cuts an axis into tiles that each cover the whole chip, so that one tile loads while another computes."""

from collections.abc import Iterator
from functools import partial

import attrs

from rngd_jit import Axis, Context, DmTensor, HbmTensor, Mapping, m, pad, resize
from rngd_jit.chip import SLICES_PER_CHIP, Topology
from rngd_jit.compiler.sketch import Rounds

from ._common import ceil_div
from ._loops import rounds

_CHIP = Topology()
TILE_BYTES = 16 << 10
"""A slice's share of a tile: enough to hide an instruction's start-up, and little of DM."""


def power_of_two(size: int) -> int:
    """The least that is at least `size`."""
    return 1 << (size - 1).bit_length()


def dealt(groups: Mapping, topology: Topology = _CHIP) -> tuple[Mapping, Mapping]:
    """The Cluster mapping and the outer part of Slice, for groups of slices that fill the chip.

    Neighbouring groups go to different PEs, so that all DMA engines work even if most groups are padding.
    """
    rest, cluster = groups.split(topology.clusters_per_chip)
    within, pe = rest.split(min(rest.size, topology.pes // topology.clusters_per_chip))
    return cluster, m[pe, within]


@attrs.frozen
class Tile:
    """`count` positions of `axis` from `first`, dealt to groups of neighbouring slices."""

    axis: Axis
    first: int
    count: int
    each: int
    """The positions that a group takes."""
    group: Mapping
    """What the slices of a group divide among them; `m[1]` if each slice stands alone."""

    @property
    def whole(self) -> Mapping:
        return pad(resize(self.axis, self.count), SLICES_PER_CHIP // self.group.size * self.each)

    @property
    def cluster(self) -> Mapping:
        return dealt(self.whole / self.each)[0]

    @property
    def groups(self) -> Mapping:
        return dealt(self.whole / self.each)[1]

    @property
    def slice(self) -> Mapping:
        return m[self.groups, self.group]

    @property
    def local(self) -> Mapping:
        return self.whole % self.each

    def of(self, tensor: HbmTensor) -> HbmTensor:
        return tensor if self.count == self.axis.size else tensor.tile(self.first, self.axis, self.count)

    def load(self, ctx: Context, tensor: HbmTensor, inner: Mapping = m[1]) -> DmTensor:
        """This tile of `tensor`, with `inner` inside each of a slice's positions."""
        return self.of(tensor).to_dm(ctx.tdma, self.cluster, self.slice, m[self.local, inner])


def pieces(loop: Rounds, size: int, step: int) -> Iterator[tuple[int, int]]:
    """The start and length of each piece of `size`. The whole ones are counted with `loop`."""
    whole, rest = divmod(size, step)
    for at in loop(whole):
        yield at * step, step
    if rest:
        yield size - rest, rest


def tiles(
    ctx: Context | None, axis: Axis, most: int, *, least: int = 1, group: Mapping = m[1]
) -> Iterator[Tile]:
    """Tiles that give each group from `least` to `most` positions, always a power of two.

    Very many are taken in a rolled loop of `ctx`, if there is one.
    """
    groups = SLICES_PER_CHIP // group.size
    step = groups * max(least, power_of_two(most + 1) // 2)
    for first, count in pieces(partial(rounds, ctx) if ctx else range, axis.size, step):
        yield Tile(axis, first, count, max(least, power_of_two(ceil_div(count, groups))), group)
