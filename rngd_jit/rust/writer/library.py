"""Writes `src/lib.rs`: the axes, the aliases and the device function."""

from __future__ import annotations

import textwrap
from collections.abc import Iterator
from typing import NamedTuple

from rngd_jit.errors import ConstraintError, Location
from rngd_jit.mapping import Mapping
from rngd_jit.runtime.signature import Bundle, Signature, Structure, leaves, mapped
from rngd_jit.rust.writer import names
from rngd_jit.rust.writer.body import Body
from rngd_jit.rust.writer.chains import Writing
from rngd_jit.rust.writer.layout import INDENT, WIDTH, Link, Page
from rngd_jit.rust.writer.ownership import Ownership
from rngd_jit.rust.writer.scope import Owner, Scope
from rngd_jit.rust.writer.types import Types
from rngd_jit.sdk.versions import V0_8, Sdk
from rngd_jit.source.program import Source, Step, Value

MOST_IN_A_TUPLE = 22
"""That the SDK can launch. A kernel's parameters are one, with its first."""
_LIFETIME = "'a "


class Author(NamedTuple):
    """What is known of a kernel beyond its steps."""

    signature: Signature
    results: Structure[int] | None
    summary: str
    mappings: dict[str, Mapping]


class Leaf(NamedTuple):
    value: Value
    owner: Owner

    def type(self, types: Types, lifetime: str = "") -> str:
        kind = types.tensor(self.value.kind, self.value.dtype, self.owner.slots)
        return f"&{lifetime}{'mut ' * self.owner.is_written}{kind}"


class Library:
    """`parameters` is grouped as in Rust, and has Rust's names."""

    def __init__(self, source: Source, author: Author, sdk: Sdk) -> None:
        self.source, self.sdk, self.types = source, sdk, Types(author.mappings)
        self.name, self.results = names.lower(source.name, "kernel"), author.results
        wanted = [names.lower(name, "argument") for name in author.signature.parameters]
        self.context = names.unique("device" if sdk >= V0_8 else "ctx", [self.name, *wanted])
        self._ownership, self._scope = Ownership(source), Scope([self.name, self.context])
        self._values = iter(source.parameters.values())
        self._structs: dict[tuple[str, ...], str] = {}
        self.parameters = dict(map(self._parameter, wanted, author.signature.parameters.values()))
        self._check_length(len(self.parameters) + 1, "parameters")
        page = Page(depth=1)
        body = Body(Writing(sdk, self.context, self.types, self._ownership, self._scope, page), self._tail())
        body.write(source.body)
        returns = self._return(body, page)
        body.finish()
        function = [*self._heading(author.summary, returns), *page.without_last_gap(), Link("}")]
        self.lines = [*map(Link, self._preamble()), *function]

    @property
    def text(self) -> str:
        return "".join(f"{line.text}\n" for line in self.lines)

    @property
    def attribute(self) -> str:
        topology = self.source.topology
        return f"#[device(chip = {topology.chips}{f', pe = {topology.pes}' * (topology.pes != 8)})]"

    def author_of(self, location: Location) -> Location:
        """The line of the kernel's own source that one of ours came from."""
        line = self.lines[location.line - 1] if 0 < location.line <= len(self.lines) else Link("")
        return line.location or self.source.location

    def _parameter(self, wanted: str, node: Structure[object]) -> tuple[str, Structure[Leaf]]:
        values = [next(self._values) for _ in leaves(node)]
        last_use = max((self._ownership.last_use(value) or 0 for value in values), default=0)
        name = self._scope.name(wanted, -1, last_use)
        return name, self._grouped(name, node, iter(values))

    def _grouped(self, path: str, node: Structure[object], values: Iterator[Value]) -> Structure[Leaf]:
        if not isinstance(node, Bundle):
            value = next(values)
            self._scope.owners[value.number] = owner = Owner(path, value.mappings)
            self.types.tensor(value.kind, value.dtype, value.mappings)  # so that these axes come first
            return Leaf(value, owner)
        members: dict[str, Structure[Leaf]] = {}
        is_array = node.form == "array" and self.sdk >= V0_8
        for key, member in node.members.items():
            field = key if node.is_positional else names.unique(names.lower(key, "field"), members)
            members[field] = self._grouped(
                f"{path}[{key}]" if is_array else f"{path}.{field}", member, values
            )
        if is_array:
            return Bundle("array", members)
        if node.is_positional or not leaves(node):
            self._check_length(len(members), f"members in `{path}`")
            return Bundle("tuple", members)
        return Bundle("struct", members, node.class_name)

    def _check_length(self, length: int, what: str) -> None:
        if length > MOST_IN_A_TUPLE:
            raise ConstraintError(
                f"the SDK launches at most {MOST_IN_A_TUPLE} {what}, and this kernel has {length}; group "
                "some in a dataclass",
                self.source.location,
            )

    def type_of(self, node: Structure[Leaf], lifetime: str = "") -> str:
        if not isinstance(node, Bundle):
            return node.type(self.types, lifetime)
        if node.form == "array":  # its members have one type, so each is lent as the most needy one is
            for alike in zip(*map(leaves, node.members.values()), strict=True):
                for leaf in alike:
                    leaf.owner.is_written = any(each.owner.is_written for each in alike)
        if node.form == "struct":
            return self.struct_name(node) + ("<'a>" if lifetime else "<'_>")
        members = [self.type_of(member, lifetime) for member in node.members.values()]
        return f"[{members[0]}; {len(members)}]" if node.form == "array" and members else tuple_of(members)

    def struct_name(self, node: Bundle[Leaf]) -> str:
        """Two parameters of one class are two structs if they are not written alike."""
        fields = (f"pub {name}: {self.type_of(member, _LIFETIME)}," for name, member in node.members.items())
        if (key := (node.class_name, *fields)) not in self._structs:
            self._structs[key] = self.types.name(node.class_name, "Arguments")
        return self._structs[key]

    def _tail(self) -> Step | None:
        statements = (
            each
            for each in reversed(self.source.body)
            if not isinstance(each, Step) or id(each) in self._ownership.positions
        )
        last, results = next(statements, None), self.source.results
        is_alone = isinstance(self.results, int) and isinstance(last, Step) and last.result is results[0][1]
        return last if is_alone and isinstance(last, Step) else None

    def _return(self, body: Body, page: Page) -> str:
        """Writes the last line, and gives the type."""
        if self.results is None or not self.source.results:
            return ""
        if body.returned:
            return f" -> {self.types.tensor('HbmTensor', self.source.results[0][1].dtype, body.returned)}"
        returned: set[int] = set()
        given = [
            (value, *body.result(value, returned, self.source.location)) for _, value in self.source.results
        ]
        kinds = [self.types.tensor(value.kind, value.dtype, slots) for value, _, slots in given]
        page.add(nested(mapped(self.results, lambda at: given[at][1])))
        return f" -> {nested(mapped(self.results, kinds.__getitem__))}"

    def _heading(self, summary: str, returns: str) -> Iterator[Link]:
        where = self.source.location
        declared = [f"{self.context}: &mut {'Device' if self.sdk >= V0_8 else 'Context'}"]
        declared += [f"{name}: {self.type_of(node)}" for name, node in self.parameters.items()]
        for (_, *fields), name in self._structs.items():
            struct = [
                "#[derive(DeviceSend)]",
                f"pub struct {name}<'a> {{",
                *(INDENT + each for each in fields),
                "}",
                "",
            ]
            yield from map(Link, struct)
        yield from (Link(f"/// {line}") for line in textwrap.wrap(names.one_line(summary), WIDTH - 4))
        yield Link(self.attribute)
        if len(line := f"pub fn {self.name}({', '.join(declared)}){returns} {{") <= WIDTH:
            yield Link(line, where)
        else:
            lines = [f"pub fn {self.name}(", *(f"{INDENT}{each}," for each in declared), f"){returns} {{"]
            yield from (Link(line, where) for line in lines)

    def _preamble(self) -> Iterator[str]:
        yield from (
            "#![allow(clippy::type_complexity)]",
            "#![feature(register_tool)]",
            "#![register_tool(furiosa_opt)]",
        )
        yield from ("", "use furiosa_opt_std::prelude::*;", "")
        declarations = list(self.types.declarations())
        yield from declarations + [""] * bool(declarations and declarations[-1])


def tuple_of(members: list[str]) -> str:
    return f"({', '.join(members)}{',' * (len(members) == 1)})"


def nested(node: Structure[str]) -> str:
    """As tuples."""
    return tuple_of([*map(nested, node.members.values())]) if isinstance(node, Bundle) else node
