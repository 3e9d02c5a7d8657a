"""Deals a shape out to the slices, for work that is free to pick its layout."""

from collections.abc import Collection
from math import gcd, prod

from rngd_jit import DType, Mapping, Padding, m, pad
from rngd_jit.chip import Topology
from rngd_jit.mapping.terms import Symbol

from .._common import ceil_div, round_up
from .._tiling import dealt, power_of_two
from .layouts import Layout, Shape, plain_terms, word

Counts = dict[Symbol, int]


def granules(element: Mapping, dtype: DType, nbytes: int) -> Counts:
    """The least of each axis that a slice must take, for its runs in HBM to be multiples of `nbytes`."""
    found, run, terms = {}, 1, plain_terms(element.terms)
    for term in reversed(terms):
        wanted, needed = (unit // gcd(unit, run) for unit in (dtype.elements(nbytes), word(dtype)))
        ends = term is terms[0] or term.size % wanted == 0
        if isinstance(term.atom, Symbol) and wanted > 1:
            whole = term.live if term.kind is Padding.Bottom else term.size
            found[term.atom] = term.stride * (
                min(wanted, max(needed, power_of_two(term.live))) if ends else whole
            )
        if ends:
            break
        run *= term.size
    return found


def shares(
    shape: Shape, least: Counts, topology: Topology, ringed: Collection[Symbol] = (), widest: int = 0
) -> Counts:
    """How many positions of each axis a slice takes: a multiple of its `least`.

    The `ringed` axes stay within a ring of neighbouring slices. A ring costs time for each row, so it is only
    as long as it takes to leave a slice `widest` cells, or to fill the chip.
    """
    parts = dict.fromkeys(shape, 1)

    def each(axis: Symbol) -> int:
        granule = least.get(axis, 1)
        granules = ceil_div(shape[axis].size, parts[axis] * granule)
        # Two layouts can trade cells only if one's cuts divide the other's.
        return granule * (granules if parts[axis] == 1 or axis == list(shape)[-1] else power_of_two(granules))

    def can_halve(axis: Symbol) -> bool:
        ring = prod(parts[one] for one in shape if one in ringed)
        has_room = prod(parts.values()) < topology.slices and (
            axis not in ringed or ring < topology.slices_per_cluster
        )
        return has_room and each(axis) > least.get(axis, 1)

    inner = [axis for axis in shape if axis in ringed]
    for axis in inner:
        while can_halve(axis) and prod(each(a) if a in ringed else least.get(a, 1) for a in shape) > widest:
            parts[axis] *= 2
    for axis in [axis for axis in shape if axis not in ringed] + inner:
        while can_halve(axis):
            parts[axis] *= 2
    return {axis: each(axis) for axis in shape}


def parts_of(positions: Mapping, each: int) -> int:
    return power_of_two(ceil_div(positions.size, each))


def spread(shape: Shape, each: Counts, topology: Topology, ringed: Collection[Symbol] = ()) -> Layout:
    """The layout that gives a slice `each` of every axis, in the shape's order."""
    cuts = {
        axis: pad(whole, parts_of(whole, each[axis]) * each[axis]).split(each[axis])
        for axis, whole in shape.items()
    }
    groups, ring = (
        m[1, *(outer for axis, (outer, _) in cuts.items() if (axis in ringed) == inside)] for inside in (0, 1)
    )
    cluster, outer = dealt(m[pad(1, topology.slices // ring.size // groups.size), groups], topology)
    return Layout(
        cluster, Mapping(m[outer, ring].terms), Mapping(m[1, *(own for _, own in cuts.values())].terms)
    )


def first_cluster(topology: Topology) -> Topology:
    return Topology(pes=topology.pes // topology.clusters_per_chip)


def gathered(shape: Shape, least: Counts, topology: Topology) -> list[Layout]:
    """Layouts with such granules: over the chip, over the first cluster, and in the first slice."""
    one = first_cluster(topology)
    first = pad(1, topology.clusters_per_chip)
    whole = {axis: round_up(positions.size, least.get(axis, 1)) for axis, positions in shape.items()}
    return [
        spread(shape, shares(shape, least, topology), topology),
        spread(shape, shares(shape, least, one), one)._replace(cluster=first),
        spread(shape, whole, topology),
    ]
