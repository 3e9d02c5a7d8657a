"""Prints a normal form in the vendor's notation."""

from __future__ import annotations

from math import gcd

from rngd_jit.mapping.terms import Group, Padding, Symbol, Term, Terms, resized, split


def notation(terms: Terms) -> str:
    """The vendor's notation for a normal form. It reads back as an equal mapping."""
    return ", ".join(map(_term_notation, terms)) or "1"


def _term_notation(term: Term) -> str:
    if term.atom is None:
        text = str(term.live)
    else:
        stride, cut = term.stride, term.window
        if isinstance(term.atom, Symbol):
            text, size = term.atom
        else:
            text, size, stride, cut = _group_notation(term, term.atom)
        if cut:
            text, size = _first(text, size, cut), cut
        text, size = _divided(text, size, stride, term.kind)
        text = _first(text, size, term.live)
    return f"{text} #{term.kind.value} {term.size}" if term.live < term.size else text


def _group_notation(term: Term, group: Group) -> tuple[str, int, int, int | None]:
    """The first operators of a group's term, chosen so that reading them makes this very group again.

    Gives their text, the size that they leave, and the stride and the cut that are still to be applied.
    """
    last, size, kind = group.terms[-1], group.size, term.kind
    text = notation(group.terms) if len(group.terms) == 1 else f"[{notation(group.terms)}]"
    if term.is_whole_group:
        return text, term.live, 1, None
    if len(group.terms) == 1 and not last.is_padded:
        # A broadcast becomes a group at the first split that leaves it ragged.
        size += -size % (term.window or (term.stride if term.stride > 1 else term.live))
        return f"{text} #{kind.value} {size}", size, term.stride, term.window
    # A factor that the last term shares would be split off it, and leave a smaller group.
    unit = 1 if term.window else term.stride
    while (shared := gcd(unit, last.size)) > 1:
        unit //= shared
    cut = term.end if unit == 1 and term.stride > 1 and term.end < size else None
    first = unit if unit > 1 else cut or term.live
    if size % first == 0:
        made = split(group.terms, first)[unit == 1]
    else:
        made = resized(group.terms, first) if unit == 1 else ()
    if all(other.atom != group for other in made):
        if len(group.terms) == 1 and kind is last.kind:
            kind = Padding.Zero if kind is Padding.Top else Padding.Top
        size += unit - size % unit
        while gcd(size, last.size) > 1:
            size += unit
        text += f" #{kind.value} {size}"
    text, size = _divided(text, size, unit, kind)
    return text, size, term.stride // unit, cut


def _divided(text: str, size: int, stride: int, kind: Padding) -> tuple[str, int]:
    if size % stride:
        size += -size % stride
        text += f" #{kind.value} {size}"
    return f"{text} / {stride}" if stride > 1 else text, size // stride


def _first(text: str, size: int, kept: int) -> str:
    """The notation for the first `kept` of `size` positions."""
    return text if kept == size else f"{text} {'=' if size % kept else '%'} {kept}"
