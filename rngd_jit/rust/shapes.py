"""Types as far as the inference of numbers needs them: without references, lengths or mappings."""

from __future__ import annotations

from rngd_jit.rust.scalars import KINDS, RUSTS_FLOATS, RUSTS_INTEGERS

INTEGER, FLOAT = "{integer}", "{float}"
"""The heads of literals that have no type yet."""
_CHOICES = {INTEGER: RUSTS_INTEGERS, FLOAT: RUSTS_FLOATS}
_DEFAULTS = {INTEGER: "i32", FLOAT: "f64"}


class Shape:
    """`head` is a number's type, "tuple", "array", "iter", "Option", "fn", an item, or None if not known.

    A shape is open once code that inference cannot see into has had a say in it. A literal of an open shape
    does not fall back to `i32` or `f64`, since that code may have given it another type.
    """

    __slots__ = ("_link", "head", "is_open", "parts")

    def __init__(self, head: object = None, *parts: Shape) -> None:
        self.head, self.parts, self.is_open = head, parts, False
        self._link: Shape | None = None

    @property
    def root(self) -> Shape:
        """The one that stands for all that have been unified with it."""
        root = self
        while root._link:
            root = root._link
        shape = self
        while shape._link:
            shape._link, shape = root, shape._link
        return root

    @property
    def kind(self) -> str | None:
        """The type of a number, once inference is over."""
        root = self.root
        if root.head in _DEFAULTS:
            return None if root.is_open else _DEFAULTS[str(root.head)]
        return str(root.head) if root.head in KINDS else None

    def open(self) -> Shape:
        pending = [self]
        while pending:
            if not (shape := pending.pop().root).is_open:
                shape.is_open = True
                pending += shape.parts
        return self

    def unify(self, other: Shape) -> None:
        """Two that cannot be one are left open: Rust has coerced one, or will refuse them."""
        pending = [(self, other)]
        while pending:
            one, other = (each.root for each in pending.pop())
            if one is other:
                continue
            if other.narrows(one):
                one, other = other, one
            fits = one.narrows(other) or (one.head == other.head and len(one.parts) == len(other.parts))
            if one.is_open or other.is_open or not fits:
                one.open()
                other.open()
            if fits:
                other._link = one
                pending += zip(one.parts, other.parts, strict=False)

    def narrows(self, other: Shape) -> bool:
        """Whether `other` says less than this, and nothing against it."""
        return other.head is None or self.head in _CHOICES.get(other.head, ())  # type: ignore[call-overload]


def unknown() -> Shape:
    return Shape().open()
