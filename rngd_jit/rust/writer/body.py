"""Writes a kernel's statements, loops and branches."""

from __future__ import annotations

import re

from rngd_jit.errors import ConstraintError, Location
from rngd_jit.isa import index
from rngd_jit.isa.index import Scalar
from rngd_jit.origin import variable_of
from rngd_jit.rust.writer import names
from rngd_jit.rust.writer.chains import Chain, Writing, location
from rngd_jit.rust.writer.layout import Link
from rngd_jit.rust.writer.ownership import is_stored, tensors_of
from rngd_jit.rust.writer.scope import Owner
from rngd_jit.rust.writer.types import SPACE, Slots
from rngd_jit.source.program import Block, For, If, Rounds, Statement, Step, Value

_LOOP = re.compile(r"\bfor\s+(\w+)\s+in\s+(?:\w+\.range\(\s*(\w+)\.size\s*\)|0\s*\.\.\s*(\w+)::SIZE\b)?")


class Body:
    """`tail` is the step that makes the kernel's one result, if no statement follows it."""

    def __init__(self, writing: Writing, tail: Step | None) -> None:
        self._tail = tail
        self.returned: Slots | None = None
        """Of the tensor that the last statement has given away."""
        self._writing, self._page, self._scope = writing, writing.page, writing.scope
        self._owners: list[Owner] = []
        self._regions: tuple[str, ...] = ()
        self._position = 0
        self._may_else = False

    def write(self, block: Block) -> None:
        before: Statement | None = None
        for statement in block:
            if isinstance(statement, Step):
                if id(statement) not in self._writing.ownership.positions:
                    continue
                self._position = self._writing.ownership.positions[id(statement)]
                self._comment(statement)
                self._step(statement)
            elif isinstance(statement, For):
                self._loop(statement)
            elif isinstance(statement, If):
                self._branch(statement, before)
            else:
                self._rounds(statement)
            before = statement

    def finish(self) -> None:
        """Only now is it known which variables are written."""
        for owner in self._owners:
            if owner.is_written and owner.line is not None:
                text, where = self._page.lines[owner.line]
                self._page.lines[owner.line] = Link(text.replace("let ", "let mut ", 1), where)

    def _comment(self, statement: Statement) -> None:
        """Where a span begins."""
        old, self._regions = self._regions, statement.regions
        kept = next(
            (at for at, pair in enumerate(zip(old, self._regions, strict=False)) if pair[0] != pair[1]),
            len(old),
        )
        if old != self._regions:
            self._page.gap()
        if text := names.one_line(": ".join(self._regions[kept:])):
            self._page.add(f"// {text}")

    def _loop(self, loop: For) -> None:
        self._page.gap()
        self._comment(loop)
        found = _LOOP.search(loop.stack[0].text) if loop.stack else None
        sized = {
            axis.name: name
            for axis, name in self._writing.types.axes.items()
            if axis.size == loop.counter.trips
        }
        end = sized.get(found[2] or found[3]) if found else None
        with self._scope.inner(loop.counter):
            wanted = found[1] if found else "ijk"[loop.counter.depth % 3]
            self._scope.bind(loop.counter, name := self._scope.name(names.lower(wanted, "i"), self._position))
            with self._page.block(
                f"for {name} in 0..{f'{end}::SIZE' if end else loop.counter.trips}", location(loop)
            ):
                self.write(loop.body)
        self._page.add("")

    def _rounds(self, loop: Rounds) -> None:
        """Each is a loop of one round, which keeps it apart from the others as it was."""
        self._comment(loop)
        for body in loop.bodies:
            with self._scope.inner(True), self._page.block("for _ in 0..1", location(loop)):
                self.write(body)

    def _branch(self, branch: If, before: Statement | None) -> None:
        opening = f"if {self._scope.indices.condition(branch.condition)}"
        if isinstance(before, If) and index.negated(before.condition) == branch.condition and self._may_else:
            self._page.reopen()
            opening, may_else = "} else", False
        else:
            self._comment(branch)
            may_else = True
        with self._scope.inner(branch.condition), self._page.block(opening, location(branch)):
            self.write(branch.body)
        self._may_else = may_else

    def _step(self, step: Step) -> None:
        result = step.result
        if isinstance(result, Value) and self._needs_a_target(step, result):
            self._declare(step, [Link(f"{result.kind}::new()", location(step))], result.mappings, before=True)
            step = step._replace(
                name=f"{step.name}_view", operands={**step.operands, "target": result}, result=None
            )
        links, slots = Chain(self._writing, step, self._position).call(step)
        if step is self._tail:
            self.returned = slots
            self._page.chain("", links, "", is_unsafe=step.name == "reshape")
        elif isinstance(step.result, Value):
            self._declare(step, links, slots)
        elif step.result is None:
            self._page.chain("", links)
        else:
            (scalar,) = (node for node in index.nodes(step.result) if isinstance(node, Scalar))
            wanted = names.lower(variable_of(step.stack) or scalar.name, "value")
            self._scope.bind(scalar, name := self._scope.name(wanted, self._position))
            self._page.chain(f"let {name}: {scalar.kind} = ", links)

    def _needs_a_target(self, step: Step, result: Value) -> bool:
        """Whether Rust has this move only into an existing tensor: from a view, or to another place."""
        source = step.operands.get("self")
        if step.name not in ("to_dm", "to_hbm") or not isinstance(source, Value) or not is_stored(source):
            return False
        call = self._writing.form(step)
        kept = [slot for slot in SPACE if slot in result.mappings and slot not in call.types.split()]
        _, path = self._writing.ownership.path(source)
        is_placed = any(each.name.removesuffix("_tile") in kept for each in path)
        is_moved = is_placed or any(result.mappings[slot] != source.mappings.get(slot) for slot in kept)
        return is_moved or (bool(path) and "view" not in call.on.split())

    def _declare(self, step: Step, links: list[Link], slots: Slots, before: bool = False) -> None:
        """`before` is for a tensor that is made ahead of the step which fills it."""
        value, writing = step.result, self._writing
        assert isinstance(value, Value)
        last_use = writing.ownership.last_use(value) or self._position
        wanted = names.lower(variable_of(step.stack), "") or self._default_name(step, value)
        name = self._scope.name(wanted, self._position - before / 2, last_use)
        kind = writing.types.tensor(value.kind, value.dtype, slots, name)
        self._page.chain(start := f"let {name}: {kind} = ", links, is_unsafe=step.name == "reshape")
        lines = self._page.lines
        line = next(
            at for at in reversed(range(len(lines))) if lines[at].text.lstrip().startswith(start.rstrip())
        )
        self._scope.owners[value.number] = owner = Owner(name, slots, line)
        self._owners.append(owner)

    def _default_name(self, step: Step, value: Value) -> str:
        """After the tensor that it comes from, and its memory."""
        source, derived = step, self._writing.ownership.derived
        while (first := tensors_of(source)[:1]) and first[0].number in derived:
            source = derived[first[0].number]
        owner = self._scope.owners.get(first[0].number) if first else None
        stem = (
            re.sub(r"_(hbm|dm|trf|vrf|spm|out)?_?\d*$", "", names.lower(owner.name, "tensor"))
            if owner
            else "new"
        )
        memory = value.kind.removesuffix("Tensor").lower()
        return f"{stem or 'tensor'}_{'out' if step.name == 'commit' else memory}"

    def result(self, value: Value, returned: set[int], where: Location) -> tuple[str, Slots]:
        """An expression that gives a tensor away."""
        root, path = self._writing.ownership.path(value)
        owner = self._scope.owners.get(root.number)
        problem = (
            "a tile" if any(step.name != "reshape" for step in path)
            else "a tensor that a round of a loop made" if owner is None
            else "one of its parameters" if owner.line is None
            else "one tensor twice" if root.number in returned
            else ""
        )  # fmt: skip
        if problem or not owner:
            raise ConstraintError(
                f"a kernel in Rust cannot return {problem}; return a copy from to_hbm, or fill a parameter",
                location(path[-1]) if path else where,
            )
        returned.add(root.number)
        if not path:
            return owner.name, owner.slots
        wanted = ", ".join(self._writing.types.mapping(*each) for each in value.mappings.items())
        return f"unsafe {{ {owner.name}.reshape::<{wanted}>() }}", value.mappings
