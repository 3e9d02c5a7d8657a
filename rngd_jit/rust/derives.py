"""`PartialEq`, `Clone` and `Drop`, which Rust calls unasked. Only what `derive` would write is supported."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from rngd_jit.rust import api, scalars
from rngd_jit.rust.names import Builtin, Item
from rngd_jit.rust.scalars import Scalar
from rngd_jit.rust.syntax import Node
from rngd_jit.rust.types import Types
from rngd_jit.rust.values import Record, plain


class Derives(Types):
    """The part of the evaluator that goes through whole values."""

    def _written_out(self, head: object, trait: str, name: str) -> Node | None:
        """The function of one of Rust's traits that the crate has written for a type."""
        members = self.members.named(name, head, head.scope) if isinstance(head, Item) else ()
        for each in members:
            if isinstance(each.trait, Builtin) and each.trait.path[-1] == trait and each.head is head:
                return each.node
        return None

    def equals(self, left: Any, right: Any, node: Node) -> bool:
        pending, count, seen = [(left, right)], 0, set()
        while pending:
            left, right = map(plain, pending.pop())
            self.spend((count := count + 1) % 4 == 0, node)
            if isinstance(left, Record | list | tuple):  # parts may be shared any number of times
                if (id(left), id(right)) in seen:
                    continue
                seen.add((id(left), id(right)))
            if isinstance(left, Record) and isinstance(right, Record):
                if self._written_out(left.type.head, "PartialEq", "eq"):
                    raise node.unsupported(f"comparing {left!r}, which has a `PartialEq` of its own,")
                if left.name != right.name:
                    return False
                left, right = [*left.fields.values()], [*right.fields.values()]
            if type(left) is type(right) and type(left) in (list, tuple):
                if len(left) != len(right):
                    return False
                pending += zip(reversed(left), reversed(right), strict=True)
            elif isinstance(left, Scalar | bool):
                if not scalars.binary("==", left, right, node):
                    return False
            elif not (_is_comparable(left) and _is_comparable(right)):
                raise node.unsupported(f"the comparison `{node.brief}`")
            elif left != right:
                return False
        return True

    def check_clone(self, value: Any, node: Node) -> None:
        """Refuses a clone that would be more than a copy."""
        pending, seen = [value], set()
        while pending:
            if id(each := plain(pending.pop())) in seen:
                continue
            seen.add(id(each))
            if isinstance(each, Iterator) and each is not value:
                raise node.unsupported("cloning an iterator inside another value")
            if isinstance(each, Record):
                if self._written_out(each.type.head, "Clone", "clone"):
                    raise node.unsupported(
                        f"cloning {each!r}, which has a `Clone` of its own, inside another value"
                    )
                pending += each.fields.values()
            elif (
                isinstance(each, list | tuple)
                and each
                and (type(each) is tuple or not isinstance(each[0], Scalar))
            ):
                pending += each

    def check_drop(self, item: Item, node: Node) -> None:
        if (drop := self._written_out(item, "Drop", "drop")) and drop["body"].children:
            raise node.unsupported(f"`{item.name}`, which has an `impl Drop` at {drop.location},")


def _is_comparable(value: object) -> bool:
    """Whether Python compares it as Rust does."""
    return (isinstance(value, str) and "\\" not in value and "\n" not in value) or api.is_variant(value)
