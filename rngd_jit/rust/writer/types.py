"""Axes, aliases and tensor types.

To Rust, two spellings of one mapping are different types. So each Chip, Cluster and Slice gets one alias,
which stands for every equal mapping.
"""

from __future__ import annotations

import re
import textwrap
from collections.abc import Iterator

from rngd_jit import language
from rngd_jit.dtypes import DType
from rngd_jit.mapping import Mapping, last_operation
from rngd_jit.mapping.terms import Symbol
from rngd_jit.rust.writer import names
from rngd_jit.rust.writer.layout import INDENT, WIDTH

SPACE = ("chip", "cluster", "slice", "pe")
Slots = dict[str, Mapping]
"""A type's mappings, by the language's names for them."""

_RESERVED = (
    "Self Option Some None Ok Err Result Vec String Box Send Sync Sized Copy Clone Default From Into Future "
    "Iterator Identity Symbol Broadcast Pair Stride Modulo Resize Padding PaddingKind Ident AxisName "
    "HostTensor Error Topology Kernel"
)
"""With the language's names, those that the kernel, its test or the SDK's macros use."""


class Types:
    """`authors` are the author's names for mappings."""

    def __init__(self, authors: dict[str, Mapping]) -> None:
        self._taken = {*_RESERVED.split(), *language.__all__}
        self.axes: dict[Symbol, str] = {}
        self._aliases: dict[tuple[str, Mapping, tuple[int, ...]], tuple[str, str]] = {}
        self._authors = {
            (str(mapping), mapping): name
            for name, mapping in reversed(authors.items())
            if not _is_short(mapping)
        }
        self._own: dict[tuple[str, Mapping], tuple[str, str]] = {}

    def name(self, wanted: str, otherwise: str) -> str:
        """For a new item."""
        name = names.unique(names.upper(wanted, otherwise), self._taken)
        self._taken.add(name)
        return name

    @property
    def items(self) -> list[str]:
        """The axes and aliases so far."""
        return [*self.axes.values(), *(name for name, _ in (*self._aliases.values(), *self._own.values()))]

    def axis(self, axis: Symbol) -> str:
        if axis not in self.axes:
            self.axes[axis] = self.name(axis.name, "Axis")
        return self.axes[axis]

    def mapping(self, slot: str, mapping: Mapping, owner: str = "") -> str:
        """`owner` is the variable whose type it is part of, which may lend a new alias its name."""
        written = str(mapping), mapping
        if slot not in SPACE:
            if written in self._authors and written not in self._own:
                self._own[written] = self._alias(names.camel(self._authors[written].title()), mapping)
            return self._own[written][0] if written in self._own else f"m![{self._text(mapping)}]"
        # Equal mappings may still end their axis at different places in the Element.
        key = slot, mapping, tuple(term.limit for term in mapping.terms if term.is_ragged)
        if key not in self._aliases:
            role = slot.title()
            is_free = role not in self._taken and role not in self._authors.values()
            plain = role if is_free else names.camel(owner) + role
            authors = self._authors.get(written, "")
            self._aliases[key] = self._alias(names.camel(authors) or plain, mapping)
        return self._aliases[key][0]

    def _alias(self, name: str, mapping: Mapping) -> tuple[str, str]:
        text = f"m![{self._text(mapping)}]"  # its axes choose their names first
        return self.name(name, "Layout"), text

    def tensor(self, kind: str, dtype: DType, slots: Slots, owner: str = "") -> str:
        mappings = (self.mapping(slot, mapping, owner) for slot, mapping in slots.items())
        return f"{kind}<{', '.join([dtype.name, *mappings])}>"

    def _text(self, mapping: Mapping) -> str:
        """As the author wrote it, with Rust's names for the axes."""
        sign, *operands = last_operation(mapping) or ("",)
        if sign == ",":
            return ", ".join(map(self._text, operands)) or "1"
        if sign:
            inner = self._text(operands[0])
            return f"{f'[{inner}]' if _is_pair(operands[0]) else inner} {sign} {operands[1]}"
        named = {axis.name: axis for axis in mapping.axes}
        return re.sub(r"[^\s,\[\]/%=#{}!*]+", lambda word: self._word(word[0], named), str(mapping))

    def _word(self, word: str, named: dict[str, Symbol]) -> str:
        return self.axis(named[word]) if word in named else word

    def declarations(self) -> Iterator[str]:
        sizes = [f"{name} = {axis.size}" for axis, name in self.axes.items()]
        if len(line := f"axes![{', '.join(sizes)}];") > WIDTH:
            wrapped = textwrap.wrap(", ".join(each.replace(" ", "\0") for each in sizes), WIDTH - len(INDENT))
            yield from ("axes![", *(INDENT + each.replace("\0", " ") for each in wrapped), "];", "")
        elif sizes:
            yield from (line, "")
        spatial = sorted(self._aliases.items(), key=lambda each: SPACE.index(each[0][0]))
        for name, text in [*(alias for _, alias in spatial), *self._own.values()]:
            yield f"pub type {name} = {text};"


def _is_short(mapping: Mapping) -> bool:
    """An axis or a number, which an alias would only hide."""
    return str(mapping).isidentifier() or str(mapping).isdigit()


def _is_pair(mapping: Mapping) -> bool:
    return len(mapping._written()) > 1
