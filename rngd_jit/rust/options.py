"""Conditional compilation: which of `cfg`'s options are set, and what attributes then hold."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from rngd_jit.rust.syntax import Node, RustError, Token, flatten, split, string

HOST = "x86_64-unknown-linux-gnu"
"""The only one on which the vendor's compiler runs."""
_TARGET = {
    "arch": "x86_64", "vendor": "unknown", "os": "linux", "env": "gnu", "abi": "", "family": "unix",
    "endian": "little", "pointer_width": "64",
}  # fmt: skip
_SET = {("furiosa_opt",), ("true",), ("unix",), ("backend", "npu")} | {
    *((f"target_{key}", value) for key, value in _TARGET.items()),
    *(("target_has_atomic", width) for width in ("8", "16", "32", "64", "ptr")),
}
_CHOSEN_BY_THE_BUILD = ("debug_assertions", "panic", "target_feature")

Attributes = dict[str, Sequence[Token]]
"""What follows the name of each."""


class UndecidedError(RustError):
    """A condition depends on how the crate is built."""


class Removed(NamedTuple):
    """Something that `cfg` takes out, with the text of its conditions; or may take out, with the error."""

    node: Node
    condition: str
    doubt: UndecidedError | None = None


class Options(NamedTuple):
    """Those that hold when the vendor's compiler builds for the card. Every other one is unset."""

    features: Collection[str] = ()
    scripted: Collection[str] = ()
    """The names that a build script or Cargo's configuration may set."""

    def satisfies(self, predicate: Sequence[Token]) -> bool:
        match [token.text for token in predicate]:
            case ["all" | "any" | "not" as operator, "("]:
                return self._any(split(predicate[1].inside), operator != "all") == (operator == "any")
            case ["feature", "=", _] if "feature" not in self.scripted:
                return string(predicate[2]) in self.features
            case [name] | [name, "=", _]:
                if (name, *map(string, predicate[2:])) in _SET:
                    return True
                if name not in _CHOSEN_BY_THE_BUILD and name not in self.scripted:
                    return False
                message = (
                    f"`cfg({name})` depends on how the crate is built, so it is not supported in a kernel"
                )
                raise UndecidedError(message, predicate[0].location)
        text = " ".join(token.text for token in predicate)
        raise RustError(f"cannot read the condition `cfg({text})`", predicate[0].location if text else None)

    def _any(self, predicates: list[list[Token]], truth: bool) -> bool:
        """Whether one has this truth. If one has, the others need not be decided."""
        doubt = None
        for each in predicates:
            try:
                if self.satisfies(each) == truth:
                    return True
            except UndecidedError as error:
                doubt = error
        if doubt:
            raise doubt
        return False

    def configured(
        self, parent: Node, removed: list[Removed] | None = None
    ) -> Iterator[tuple[Node, Attributes]]:
        """The children that `cfg` keeps. The others, and those in doubt, go into `removed`."""
        pending: list[Sequence[Token]] = []
        for node in parent.children:
            if node.kind == "attribute_item":
                pending.append(node.tokens)
            elif node.kind == "inner_attribute_item":
                if self._attributes([node.tokens]) is None:
                    return
            else:
                inner = (node["body"].parts if node.kind == "mod_item" and node.get("body") else node.parts)[
                    :64
                ]
                pending += [each.tokens for each in inner if each.kind == _OWN.get(node.kind)]
                try:
                    attributes, doubt = self._attributes([*pending]), None
                except UndecidedError as error:
                    if removed is None:
                        raise
                    attributes, doubt = None, error
                if attributes is not None:
                    yield node, attributes
                elif removed is not None:
                    conditions = (
                        flatten(each) for each in pending if each and each[0].text.startswith("cfg")
                    )
                    removed.append(
                        Removed(node, "".join(token.text for each in conditions for token in each), doubt)
                    )
                pending = []

    def _attributes(self, pending: list[Sequence[Token]]) -> Attributes | None:
        """None, if a `cfg` among them fails. Of two with one name, the first counts."""
        found = {}
        while pending:
            tokens = (split(pending.pop(), "::") or [[]])[-1]
            name, inside = tokens[0].text if tokens else "", split(tokens[-1].inside) if tokens else []
            if name == "cfg" and inside and not self.satisfies(inside[0]):
                return None
            if name == "cfg_attr" and _matters(inside[1:]) and self.satisfies(inside[0]):
                pending += inside[1:]
            found[name] = tokens[1:]
        return dict(found)


_OWN = {"mod_item": "inner_attribute_item"} | dict.fromkeys(
    ("match_arm", "field_initializer", "shorthand_field_initializer"), "attribute_item"
)
"""The attributes that the grammar puts inside the node that they are for."""
_READ = {"cfg", "path", "device", "unroll", "bound", "repr", "macro_use", "macro_export"}


def _matters(attributes: list[list[Token]]) -> bool:
    return any(token.text in _READ for each in attributes for token in flatten(each))
