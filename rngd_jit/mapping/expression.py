"""Mappings as kernel authors write them: `axes`, `m[...]`, `/`, `%`, `pad` and `resize`."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Iterable
from numbers import Integral
from typing import Any, ParamSpec, SupportsIndex, TypeAlias, TypeVar

from rngd_jit.errors import MappingError
from rngd_jit.mapping import terms as algebra
from rngd_jit.mapping.notation import notation
from rngd_jit.mapping.parser import parse
from rngd_jit.mapping.picture import Picture, Where, svg_if_possible
from rngd_jit.mapping.sheet import Level, sheet_of
from rngd_jit.mapping.terms import Padding, Symbol, Term, Terms

MAX_POSITIONS = 1 << 62
"""Positions are counted in 64-bit integers."""
_REMEMBERED = 1 << 12

P = ParamSpec("P")
T = TypeVar("T")


def memoised(function: Callable[P, T]) -> Callable[P, T]:
    """Remembers the results of a pure function of mappings and other hashable values, given by position.

    Equal mappings may differ in their spelling and their axes, so only the very same one counts. What is made
    from a mapping is remembered too, and so every round of a loop meets the same ones.
    """
    results: dict[tuple[Any, ...], T] = {}

    @functools.wraps(function)
    def remembered(*args: P.args, **kwargs: P.kwargs) -> T:
        key = tuple([each._identity if isinstance(each, Mapping) else each for each in args])
        try:
            return results[key]
        except KeyError:
            if len(results) >= _REMEMBERED:
                results.clear()
        results[key] = result = function(*args, **kwargs)
        return result

    return remembered


def spelling(*mappings: Mapping) -> tuple[object, ...]:
    """A key that is equal only for the very same mappings."""
    return tuple([each._identity for each in mappings])


class Mapping:
    """Which tensor index, or which kind of padding, lies at each position of a buffer or stream.

    Immutable. Two mappings are equal when they have the same cell at every position, however written.
    """

    __slots__ = ("_axes", "_hash", "_identity", "_made", "_parts", "_resized", "_size", "_terms")

    def __init__(
        self,
        terms: Terms,
        parts: tuple[str, ...] | None = None,
        axes: Iterable[Symbol] | None = None,
        resized: frozenset[Symbol] = frozenset(),
        made: tuple[Any, ...] = (),
    ) -> None:
        self._made = made
        self._terms = algebra.normalize(terms)
        self._size = algebra.size_of(self._terms)
        self._identity = object()
        self._hash: int | None = None
        self._parts = parts
        self._axes = tuple(dict.fromkeys(algebra.symbols(terms) if axes is None else axes))
        self._resized = resized
        named: dict[str, Symbol] = {}
        for axis in self._axes:
            if named.setdefault(axis.name, axis) != axis:
                raise MappingError(
                    f"m[{self}] has two axes named {axis.name}, of sizes {named[axis.name].size} and "
                    f"{axis.size}; rename one"
                )
        if self.size > MAX_POSITIONS:
            raise MappingError(f"m[{self}] has {self.size:,} positions; the limit is {MAX_POSITIONS:,}")

    @property
    def size(self) -> int:
        """The number of positions, padding included."""
        return self._size

    @property
    def terms(self) -> Terms:
        """The normal form."""
        return self._terms

    @property
    def axes(self) -> tuple[Symbol, ...]:
        """The axes, each with a `name` and a `size`, in the order in which they first appear."""
        return self._axes

    @property
    def resized_axes(self) -> frozenset[Symbol]:
        """The axes written under a `resize`, which says that their other indices are left out on purpose."""
        return self._resized

    def at(self, position: int) -> dict[str, int] | Padding:
        """The index of each axis at a position, or the kind of padding there."""
        if not _is_whole(position) or not 0 <= operator.index(position) < self.size:
            raise MappingError(f"m[{self}] has positions 0 to {self.size - 1}, and {position!r} is not one")
        found = algebra.cell(self._terms, operator.index(position))
        if isinstance(found, Padding):
            return found
        return {axis.name: dict(found).get(axis, 0) for axis in self._axes}

    def split(self, size: SupportsIndex) -> tuple[Mapping, Mapping]:
        """`(self / size, self % size)` in normal form."""
        return self._split(self._divisor(size, "/"))

    @memoised
    def _split(self, size: int) -> tuple[Mapping, Mapping]:
        outer, inner = algebra.split(self._terms, size)
        return Mapping(outer), Mapping(inner)

    def draw(self, path: Where = None) -> Picture:
        """A picture of the cell at each position, abridged. With `path`, it is saved as an SVG or a PNG."""
        return Picture([sheet_of(repr(self), [Level("", self._terms)], self._axes)]).save(path)

    def _repr_svg_(self) -> str | None:
        return svg_if_possible(self.draw)

    @staticmethod
    def parse(text: str, *axes: Axis) -> Mapping:
        """Reads the vendor's notation, as `str()` prints it, over the given axes."""
        for axis in axes:
            if not isinstance(axis, Axis):
                raise MappingError(f"the text is followed by its axes, one argument each, not by {axis!r}")
        named: dict[str, Mapping] = {axis.name: axis for axis in axes}
        return parse(text, named, m.__getitem__, _OPERATORS)

    def __truediv__(self, size: MappingLike) -> Mapping:
        return self._derive("/", self._divisor(size, "/"))

    __floordiv__ = __truediv__

    def __mod__(self, size: MappingLike) -> Mapping:
        return self._derive("%", self._divisor(size, "%"))

    def _divisor(self, size: MappingLike, sign: str) -> int:
        size = _factor(size, f"the right side of `{sign}`")
        if self.size % size:
            raise MappingError(
                f"`{self._operand()} {sign} {size}`: {size} does not divide the {self.size} positions of "
                f"m[{self}]; pad it first, as pad(..., {self.size + -self.size % size}) {sign} {size}, "
                "and take all its digits from one padded mapping"
            )
        return size

    def _written(self) -> tuple[str, ...]:
        return self._parts or tuple(notation((term,)) for term in self._terms) or ("1",)

    def _operand(self) -> str:
        return f"[{self}]" if len(self._written()) > 1 else str(self)

    @memoised
    def _derive(self, sign: str, size: int) -> Mapping:
        if sign in "/%":
            terms = algebra.split(self._terms, size)[sign == "%"]
        elif sign == "=":
            terms = algebra.resized(self._terms, size)
        else:
            terms = algebra.padded(self._terms, size, Padding(sign.removeprefix("#")))
        axes = self._axes
        if len(axes) > 1:
            present = algebra.symbols(terms)
            axes = tuple(axis for axis in axes if axis in present or axis.size == 1)
        cut = frozenset(self._axes) if sign == "=" else self._resized
        return Mapping(terms, (f"{self._operand()} {sign} {size}",), axes, cut, (sign, self, size))

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Mapping):
            return NotImplemented
        return self is other or algebra.same_cells(self._terms, other._terms)

    def __hash__(self) -> int:
        if self._hash is None:
            self._hash = hash((self.size, algebra.cell(self._terms, self.size - 1)))
        return self._hash

    def __getstate__(self) -> tuple[None, dict[str, Any]]:
        """Without its hash, which another process works out differently."""
        return None, {name: getattr(self, name) for name in Mapping.__slots__} | {"_hash": None}

    def __str__(self) -> str:
        return ", ".join(self._written())

    def __repr__(self) -> str:
        return f"m[{self}]"


class Axis(Mapping):
    """A named axis, which is also the mapping that runs through it in order."""

    __slots__ = ()

    def __init__(self, name: str, size: SupportsIndex) -> None:
        if not isinstance(name, str) or not name.isidentifier():
            raise MappingError(f"an axis needs a name that is an identifier, not {name!r}")
        symbol = Symbol(name, _count(size, f"the size of axis {name}"))
        super().__init__((algebra.whole(symbol),), (name,))

    @property
    def name(self) -> str:
        """As it was declared."""
        return self._axes[0].name


MappingLike: TypeAlias = Mapping | SupportsIndex
"""A number, Python's or NumPy's, is a broadcast."""


def _is_whole(value: Any) -> bool:
    # Every NumPy array has `__index__`, and most of them raise when it is called.
    return type(value) is int or (isinstance(value, Integral) and not isinstance(value, bool))


def _count(value: Any, what: str) -> int:
    if not _is_whole(value) or operator.index(value) < 1:
        raise MappingError(f"{what} must be a whole number of at least 1, not {value!r}")
    return operator.index(value)


def _factor(value: MappingLike, what: str) -> int:
    """To the right of an operator, a mapping stands for its size."""
    return value.size if isinstance(value, Mapping) else _count(value, what)


def as_mapping(value: MappingLike) -> Mapping:
    """A mapping as it is, and a bare number as a broadcast."""
    if isinstance(value, Mapping):
        return value
    if not _is_whole(value):
        raise MappingError(f"expected a mapping, such as m[A, B % 8], but got {value!r}")
    return _broadcast(_count(value, "a broadcast"))


@memoised
def _broadcast(size: int) -> Mapping:
    return Mapping((Term(None, 1, size, size),), (str(size),), made=("", size))


def last_operation(mapping: Mapping) -> tuple[Any, ...]:
    """The sign that made a mapping, and then its operands. A bare number's sign is empty."""
    return mapping._made


def axes(**sizes: SupportsIndex) -> tuple[Axis, ...]:
    """Declares axes: `A, B = axes(A=8, B=512)`. Axes with the same name and size are the same axis."""
    return tuple(Axis(name, size) for name, size in sizes.items())


def pad(mapping: MappingLike, size: MappingLike, kind: Padding = Padding.Top) -> Mapping:
    """The vendor's `mapping # size`: adds padding up to `size` positions."""
    mapping, size = as_mapping(mapping), _factor(size, "a padded size")
    if not isinstance(kind, Padding):
        raise MappingError(f"the kind of padding is Padding.Top, Padding.Zero or Padding.Bottom: {kind!r}")
    if size < mapping.size:
        raise MappingError(
            f"cannot pad m[{mapping}] to {size}: it already has {mapping.size} positions. "
            f"resize(..., {size}) keeps the first {size}"
        )
    return mapping._derive(f"#{kind.value}", size)


def padding_advice(mapping: Mapping, size: int) -> str:
    """A padded mapping for a message, as each of Python and Rust writes it."""
    return f"pad({mapping!r}, {size}), in Rust m![{pad(mapping, size)}]"


def resize(mapping: MappingLike, size: MappingLike) -> Mapping:
    """The vendor's `mapping = size`: keeps the first `size` positions."""
    mapping, size = as_mapping(mapping), _factor(size, "a resized size")
    if size > mapping.size:
        raise MappingError(
            f"cannot resize m[{mapping}] to {size}: it has only {mapping.size} positions. "
            f"pad(..., {size}) adds more"
        )
    return mapping._derive("=", size)


@memoised
def _paired(*parts: Mapping) -> Mapping:
    return Mapping(
        tuple(term for part in parts for term in part.terms),
        tuple(text for part in parts for text in part._written()),
        (axis for part in parts for axis in part.axes),
        frozenset().union(*(part.resized_axes for part in parts)),
        (",", *parts),
    )


class _Builder:
    """`m[A, B / 64, B % 64]` pairs mappings, outermost first."""

    def __getitem__(self, items: MappingLike | tuple[MappingLike, ...]) -> Mapping:
        return _paired(*map(as_mapping, items)) if isinstance(items, tuple) else as_mapping(items)

    def __repr__(self) -> str:
        return "m"


m = _Builder()
"""`m[A, B / 64, B % 64]` makes one mapping of several, outermost first.

`B / 64` numbers the blocks of 64 positions, and `B % 64` the positions within a block. A number is so many
copies, and `m[1]` has a single position.
"""

_OPERATORS: dict[str, Callable[[Mapping, MappingLike], Mapping]] = {
    "/": Mapping.__truediv__,
    "%": Mapping.__mod__,
    "=": resize,
    "#{*}": pad,
    **{f"#{kind.value}": functools.partial(pad, kind=kind) for kind in Padding},
}
