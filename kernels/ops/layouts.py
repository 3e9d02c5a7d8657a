"""Where a tensor's cells lie, and what can be asked of that without moving any."""

from collections.abc import Collection, Iterable
from functools import lru_cache
from typing import NamedTuple

from rngd_jit import DmTensor, DType, HbmTensor, Mapping, MappingError, Padding, chip, m, pad
from rngd_jit.mapping import digits
from rngd_jit.mapping.terms import Group, Symbol, Term, Terms, cell, has_padding, rekind, symbols

from .._common import padded

Tensor = HbmTensor | DmTensor
Shape = dict[Symbol, Mapping]
"""The positions that a tensor has of each axis, which a tile has only some of. Outer axes come first."""


class Layout(NamedTuple):
    cluster: Mapping
    slice: Mapping
    element: Mapping
    in_hbm: bool = False

    @property
    def space(self) -> Terms:
        return self.cluster.terms + self.slice.terms

    @property
    def terms(self) -> Terms:
        return self.space + self.element.terms

    def _key(self) -> tuple[object, ...]:
        """Equal mappings of slices may still end an axis at different places in the Element."""
        return *self, tuple(term.limit for term in self.space if term.is_ragged)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Layout) and self._key() == other._key()

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __hash__(self) -> int:
        return hash(self[:])

    def holding(self, element: Mapping) -> "Layout":
        return self._replace(element=element)

    def opened(self) -> "Layout":
        return Layout(opened(self.cluster), opened(self.slice), opened(self.element), self.in_hbm)

    def new(self, dtype: DType, chip: Mapping | None = None) -> Tensor:
        if self.in_hbm:
            return HbmTensor.new(dtype, self.element, chip=chip)
        return DmTensor.new(dtype, self.cluster, self.slice, self.element, chip=chip)


def in_hbm(element: Mapping) -> Layout:
    return Layout(m[1], m[1], element, in_hbm=True)


def layout_of(x: Tensor) -> Layout:
    return in_hbm(x.element) if isinstance(x, HbmTensor) else Layout(x.cluster, x.slice, x.element)


def renamed(x: DmTensor, layout: Layout) -> DmTensor:
    return x if layout_of(x) == layout else x.reshape(layout.cluster, layout.slice, layout.element)


def opened(mapping: Mapping) -> Mapping:
    """With a tile's holes as plain padding."""
    if not has_padding(mapping.terms, Padding.Bottom):
        return mapping
    return Mapping(rekind(mapping.terms, Padding.Bottom, Padding.Top))


def shape_of(layout: Layout) -> Shape:
    """Axes of one position are left out."""
    terms = digits.ungrouped(layout.terms)
    held = digits.digits(terms)
    order = [term.atom for term in terms if term in _lowest(terms) and isinstance(term.atom, Symbol)]
    if len(order) != len({term.atom for term in held}):
        raise MappingError(
            f"m[{Mapping(layout.terms)}] has only a part of axes that are split as one, so it has no shape; "
            "reshape it to an axis of its own first"
        )
    return {axis: Mapping(tuple(term for term in held if term.atom == axis)) for axis in order}


def _lowest(terms: Terms) -> list[Term]:
    return [t for t in terms if all(t.stride <= other.stride for other in terms if other.atom == t.atom)]


def plain_terms(terms: Terms) -> Terms:
    """With each group that is only padded opened. Its padding is left out."""
    found: list[Term] = []
    for term in terms:
        found += (
            plain_terms(term.atom.terms) if isinstance(term.atom, Group) and term.is_whole_group else [term]
        )
    return tuple(found)


def innermost(element: Mapping) -> Term | None:
    """The digit whose cells lie side by side. There is none where each has a word of its own."""
    terms = plain_terms(element.terms)
    return terms[-1] if terms and terms[-1].atom else None


def runs_alike(one: Mapping, other: Mapping) -> bool:
    """Whether both elements end in the same digit."""
    ends = innermost(one), innermost(other)
    return len({end and (end.atom, end.stride) for end in ends}) == 1


def live_terms(element: Mapping) -> Terms:
    """Its digits in order, without padding or copies."""
    terms = plain_terms(element.terms)
    return tuple(term._replace(size=term.live, kind=Padding.Top) for term in terms if term.atom)


def word(dtype: DType) -> int:
    return dtype.elements(chip.DM_WORD_BYTES)


def in_words(terms: Terms, dtype: DType) -> Mapping:
    """Each cell in a word of its own, where it can be moved alone."""
    return m[Mapping(terms), pad(1, word(dtype))]


def in_rows(terms: Terms, multiple: int) -> Mapping:
    """With the innermost digit padded to a multiple."""
    return m[Mapping(terms[:-1]), padded(Mapping(terms[-1:]), multiple)]


def staggered(element: Mapping, dtype: DType) -> Mapping:
    """A flit after each row keeps a column out of a single DM bank, which would shut DMA out.

    Rows shorter than an HBM block stay dense, so that several make one write.
    """
    *outer, row = element.terms
    if not outer or dtype.nbytes(row.size) != chip.HBM_BLOCK_BYTES:
        return element
    return m[Mapping((*outer,)), pad(Mapping((row,)), row.size + dtype.elements(chip.FLIT_BYTES))]


def has_only(term: Term, axes: Collection[Symbol]) -> bool:
    """Whether it is a digit of those axes, and not one of others."""
    own = {axis in axes for axis in symbols([term])}
    if len(own) > 1:
        raise MappingError(f"m[{Mapping((term,))}] splits axes as one, and they cannot be taken apart")
    return own == {True}


def as_copies(terms: Iterable[Term], axes: Collection[Symbol]) -> Mapping:
    """With a bare number in place of each digit that is not of `axes`."""
    return Mapping(tuple(t if has_only(t, axes) else Term(None, 1, t.size, t.live) for t in terms))


@lru_cache(maxsize=1 << 12)
def in_same_slices(source: Layout, target: Layout) -> bool:
    """Whether each slice that the target uses has its cells already, in whatever order."""
    if source.in_hbm or target.in_hbm:
        return False
    own, wanted = source.element.terms, target.element.terms
    if digits.missing(own, wanted) or digits.mentions(digits.missing(wanted, own), source.terms):
        return False
    axes = set(symbols(source.terms))

    def has(at: int) -> bool:
        if isinstance(first := cell(target.space, at), Padding):
            return True
        return cell(source.space, at) == frozenset(index for index in first if index[0] in axes)

    return source.space == target.space or all(map(has, range(target.cluster.size * target.slice.size)))
