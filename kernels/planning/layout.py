"""The mappings of one round of a plan.

DMA sees the problem's own axes, padded and cut. Passes see the same bytes under axes of one slice, on which
that padding is live: it only ever reaches the result's padding. A summed dimension has none.
"""

from math import prod
from typing import NamedTuple

from rngd_jit import Mapping, chip, m, pad
from rngd_jit.chip import SLICES_PER_CLUSTER

from .._common import ceil_div
from .plan import CLUSTERS, Cut, Plan
from .problem import Dim, Dims, Placement, Windows, axis_named


def joined(*parts: Mapping) -> Mapping:
    return m[parts] if parts else m[1]


def padded_to(mapping: Mapping, size: int) -> Mapping:
    return mapping if mapping.size == size else pad(mapping, size)


class Digits(NamedTuple):
    cluster: Mapping
    slots: Mapping
    local: Mapping


def digits(cut: Cut, whole: Mapping, length: int) -> Digits:
    outer, local = padded_to(whole, cut.clusters * cut.slots * length).split(length)
    return Digits(*outer.split(cut.slots), local)


class Layout:
    """For a tile with these `windows`. Nothing in it depends on a window that an operand does not have."""

    def __init__(self, plan: Plan, windows: Windows) -> None:
        self.plan, self.roles, self.windows = plan, plan.roles, windows

    def length(self, dim: Dim) -> int:
        if dim not in self.plan.cut:
            return 1
        length = self.plan.cut[dim].length
        return min(length, self.windows[dim].size) if dim in self.roles.summed else length

    def local(self, dim: Dim) -> Mapping:
        """A slice's part of a dimension, as passes see it."""
        return axis_named(f"{dim.name}_in", self.length(dim))

    def locals(self, dims: Dims) -> Mapping:
        return joined(*map(self.local, dims))

    def share(self) -> tuple[Mapping, Mapping]:
        """The digit of the shared dimension that numbers a ring's slices, and what each of them loads."""
        if not (shared := self.plan.shared):
            return m[1], m[1]
        return self.local(shared).split(self.length(shared) // self.plan.shares(self.length(shared)))

    def loaded(self, at: int, dim: Dim) -> Mapping:
        """`local`, for what a slice holds of an operand."""
        return self.share()[1] if at == self.roles.circles and dim == self.plan.shared else self.local(dim)

    def extent(self, at: int, dim: Dim) -> int:
        return self.plan.extent(at, dim, self.loaded(at, dim).size)

    def element(self, at: int, order: Dims) -> Mapping:
        return joined(*(padded_to(self.loaded(at, dim), self.extent(at, dim)) for dim in order))

    @property
    def cluster(self) -> Mapping:
        return padded_to(axis_named("Half", prod(cut.clusters for cut in self.plan.cuts)), CLUSTERS)

    def _live(self, dims: Dims) -> int:
        """The slots of these dimensions, up to the last that has work in a whole tile."""
        last = 0
        for cut in (self.plan.cut[dim] for dim in dims):
            last = last * cut.slots + cut.live(cut.step) - 1
        return last + 1

    def parts(self) -> int:
        """How many slices have parts of each sum."""
        return prod(self.windows[dim].size // self.length(dim) for dim in self.roles.summed)

    def slices(self, *, loading: bool = False, reduced: bool = False) -> Mapping:
        """As passes see them: those that multiply, unless they load a ring's shares or own reduced sums."""
        plan, roles, ring = self.plan, self.roles, self.plan.ring
        outer = [
            padded_to(axis_named(name, ceil_div(self._live(dims), inside)), plan.slots(dims) // inside)
            for name, dims, inside in (
                ("Batches", roles.batch, 1),
                ("Down", roles.down, 1),
                ("Across", roles.across, ring),
            )
        ]
        parts = padded_to(axis_named("Part", 1 if reduced else self.parts()), plan.slots(roles.summed))
        return joined(
            *outer,
            pad(1, plan.idle),
            padded_to(self.share()[0], ring) if loading else axis_named("Ring", ring),
            parts,
        )

    def digits(self, dim: Dim) -> Digits:
        return digits(self.plan.cut[dim], dim.first(self.windows[dim].size), self.length(dim))

    def spread(
        self, own: dict[Dim, Digits], *, reduced: bool, share: Mapping | None = None
    ) -> tuple[Mapping, Mapping]:
        """The Cluster and Slice mappings that DMA sees, with copies along the dimensions not in `own`."""
        plan, roles = self.plan, self.roles

        def slots(dims: Dims) -> Mapping:
            cuts = [(dim, plan.cut[dim]) for dim in dims]
            return joined(
                *(
                    own[dim].slots if dim in own else padded_to(m[cut.live(cut.step)], cut.slots)
                    for dim, cut in cuts
                )
            )

        halves = (own[dim].cluster if dim in own else m[cut.clusters] for dim, cut in plan.cut.items())
        if own.keys().isdisjoint(roles.across):
            across = padded_to(
                m[ceil_div(self._live(roles.across), plan.ring)], plan.slots(roles.across) // plan.ring
            )
            ring = m[plan.ring] if share is None else padded_to(share, plan.ring)
        else:
            across, ring = slots(roles.across).split(plan.ring)
        if reduced:
            parts = pad(1, plan.slots(roles.summed))
        else:
            parts = joined(*((own.get(dim) or self._copies(dim)).slots for dim in roles.summed))
        return (
            padded_to(joined(*halves), CLUSTERS),
            joined(slots(roles.batch), slots(roles.down), across, pad(1, plan.idle), ring, parts),
        )

    def _copies(self, dim: Dim) -> Digits:
        return Digits(
            m[1], padded_to(m[self.windows[dim].size // self.length(dim)], self.plan.cut[dim].slots), m[1]
        )

    def placement(self, at: int, *, reduced: bool) -> Placement:
        """Where an operand's tile is loaded. Along a dimension that it lacks, it is copied."""
        order, _ = self.roles.held[at]
        own, share = {dim: self.digits(dim) for dim in order if dim in self.plan.cut}, None
        inside = {dim: own[dim].local if dim in own else m[1] for dim in order}
        if at == self.roles.circles and (shared := self.plan.shared):
            share, inside[shared] = inside[shared].split(
                self.length(shared) // self.plan.shares(self.length(shared))
            )
        element = joined(*(padded_to(inside[dim], self.extent(at, dim)) for dim in order))
        return Placement(*self.spread(own, reduced=reduced, share=share), element)

    def result(self) -> Placement:
        """Where a tile's results are stored from."""
        own = {dim: self.digits(dim) for dim in self.roles.result}
        if self.plan.compacts:
            last = self.roles.result[-1]
            own[last] = digits(self.plan.cut[last], self.plan.stored[-1].axis, self.length(last))
        return Placement(*self.spread(own, reduced=True), joined(*(each.local for each in own.values())))

    def gathered(self, cuts: dict[Dim, Cut]) -> Placement:
        """Where they are gathered into first."""
        own = [digits(cut, dim.first(self.windows[dim].size), cut.length) for dim, cut in cuts.items()]
        parts = [each.slots for each in own]
        parts.append(pad(1, SLICES_PER_CLUSTER // prod(part.size for part in parts)))
        if len(own) > 1 and own[-1].slots.size >= chip.PES_PER_CLUSTER:
            # Where an engine's two networks have the same rows, it stores any number of them in one command.
            parts[-3], innermost = parts[-3].split(min(parts[-3].size, chip.SLICES_PER_NETWORK))
            parts.append(innermost)
        cluster = padded_to(joined(*(each.cluster for each in own)), CLUSTERS)
        return Placement(cluster, joined(*parts), joined(*(each.local for each in own)))

    def whole_result(self) -> Placement:
        """Of a result that stays, whose tiles fill their slices and lie one after another."""
        plan, own, tiles = self.plan, {}, {}
        for dim in self.roles.result:
            cut = plan.cut[dim]
            span = cut.clusters * cut.slots * cut.length
            tiles[dim], rest = padded_to(dim.first(dim.size), plan.tiles[dim] * span).split(span)
            own[dim] = digits(cut, rest, cut.length)
        outer = (tiles[dim] for dim in self.roles.dims if dim in tiles)
        return Placement(
            *self.spread(own, reduced=True), joined(*outer, *(each.local for each in own.values()))
        )
