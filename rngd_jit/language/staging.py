"""What the gathers and scatters of SDK 0.8 and before leave unsaid, and later ones spell out.

Each tensor is given by its mappings alone, as a `Value` of the source program has them.
"""

from __future__ import annotations

from typing import NamedTuple

from rngd_jit.chip import SLICES_PER_PE
from rngd_jit.errors import ConstraintError, MappingError
from rngd_jit.language.runs import as_held, locate
from rngd_jit.language.views import opened
from rngd_jit.mapping import Level, Mapping, digits, m, pad, walk
from rngd_jit.mapping.notation import notation
from rngd_jit.mapping.terms import Group, Terms, compact

Mappings = dict[str, Mapping]


class Staging(NamedTuple):
    """The type arguments of `gather` or `scatter`, and of the step that gives it its index."""

    indexed: Mapping
    payload: Mapping
    domain: Mapping


def staged_gather(table: Mappings, index: Mappings, result: Mappings, step: str = "a gather") -> Staging:
    """Of `dma_gather_scaled` or `dma_gather_unscaled`. An index in DM is first staged by `spm_list`."""
    element, target = table["element"], _terms(result)
    rows = digits.missing(element.terms, digits.missing(target, _terms(index)))
    # An axis that all three hold is a batch, unless it is the only one that can number the rows.
    if gone := {term.atom for term in digits.missing(element.terms, target)}:
        rows = tuple(term for term in rows if term.atom in gone)
    return _staging(element, rows, index, step)


def staged_scatter(
    table: Mappings, index: Mappings, updates: Mappings, key: Mapping | None = None, step: str = "a scatter"
) -> Staging:
    """Of `dma_scatter`."""
    element, payload = table["element"], digits.missing(_terms(updates), scatter_key(table, index, key))
    return _staging(element, digits.missing(element.terms, payload), index, step)


def scatter_key(table: Mappings, index: Mappings, given: Mapping | None) -> Terms:
    """The Key of `dma_scatter`: by default what the index holds and the table lacks."""
    if given is not None:
        return given.terms
    listed = index["element"].terms
    return digits.missing(listed, _terms(table)) or digits.digits(listed)


def spm_list(index: Mappings) -> tuple[Mapping, Mapping]:
    """The Pe and Element of the `to_spm` that makes one list of each cluster's share of an index in DM."""
    terms = compact(index["slice"].terms + index["element"].terms)
    if any(term.is_padded for term in terms) and not any(isinstance(term.atom, Group) for term in terms):
        terms = digits.digits(terms)  # in this order, a ragged edge leaves no gap
    return pad(1, index["slice"].size // SLICES_PER_PE), Mapping(terms)


def domain_of(index: Mappings) -> Mapping:
    """The entries of an index on one chip. Clusters count only if each has a list of its own."""
    listed = spm_list(index)[1] if "slice" in index else index["element"]
    cluster = index.get("cluster", m[1])
    return m[cluster, listed] if digits.digits(cluster.terms) else listed


def _terms(mappings: Mappings) -> Terms:
    return tuple(term for mapping in mappings.values() for term in mapping.terms)


def _staging(element: Mapping, rows: Terms, index: Mappings, step: str) -> Staging:
    single = [axis for axis in element.axes if axis.size == 1]
    if len({term.atom for term in rows}) > 1 or not (rows or single):
        raise MappingError(
            f"{step} picks along one axis of {element!r}: the one that is not part of a row in DM. Here "
            + (f"that leaves m[{notation(rows)}]; reshape them into one" if rows else "none is left")
        )
    if (parts := len(walk((Level(rows),), (Level(element.terms),)).merged().loops)) > 1:
        raise ConstraintError(
            f"{step} needs rows that are evenly spaced, but {element!r} splits m[{notation(rows)}] into "
            f"{parts} parts; keep that axis in one piece"
        )
    indexed = as_held(element, rows)
    payload = Mapping(opened(locate(element, indexed, f"the rows of {step}").rest.terms))
    return Staging(indexed, payload, domain_of(index))
