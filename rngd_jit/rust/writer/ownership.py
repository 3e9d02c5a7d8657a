"""Turns a program in which tensors share cells freely into one in which each buffer has one owner.

Only a step that makes a tensor, or that does something, becomes a statement. Views and streams are written
out again in each statement that uses them, so no borrow outlives a statement.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from itertools import takewhile

from rngd_jit.source.program import Block, Rounds, Source, Step, Value, flattened

VIEWS = ("view", "view_mut", "tile", "chip_tile", "cluster_tile", "slice_tile", "reshape", "pad", "unpad")


def is_stored(value: Value) -> bool:
    """Whether it is a tensor or a scalar, and not a stream or a plan."""
    return value.cells is not None and not value.kind.endswith("View")


def tensors_of(step: Step) -> list[Value]:
    """Its receiver and its other operands that are tensors or streams."""
    return [each for each in flattened(step.operands.values()) if isinstance(each, Value)]


class Ownership:
    """A position counts the steps of the text, and the results are used after the last one."""

    def __init__(self, source: Source) -> None:
        self.derived: dict[int, Step] = {}
        """By a view's or a stream's number, the step that made it. Every other value is an owner."""
        self.positions: dict[int, int] = {}
        """By a statement's `id`."""
        self._made = {value.number for value in source.parameters.values()}
        self._homes: dict[int, Block] = {}
        self._uses: defaultdict[int, list[tuple[int, frozenset[int]]]] = defaultdict(list)
        """By an owner's number: each position that uses it, with the views that the use goes through."""
        self._reshapes: list[tuple[int, Step, Block]] = []
        self.end = 0
        self._read(source.body)
        for _, value in source.results:
            self._use(value, frozenset())
        for each in self._reshapes:
            self._try_moving(*each)

    def _read(self, block: Block) -> None:
        for statement in block:
            if isinstance(statement, Step):
                self._step(statement, block)
                self.end += 1
            else:
                for body in statement.bodies if isinstance(statement, Rounds) else [statement.body]:
                    self._read(body)

    def _step(self, step: Step, block: Block) -> None:
        made = step.result if isinstance(step.result, Value) else None
        if made and made.number in self._made and not step.effects:
            return  # it gave its receiver back
        if made:
            self._made.add(made.number)
        if made and not step.effects and (step.name in VIEWS or not is_stored(made)):
            self.derived[made.number] = step
            self._reshapes += [(self.end, step, block)] * (step.name == "reshape")
            return
        self.positions[id(step)] = self.end
        if made:
            self._homes[made.number] = block
        for value in tensors_of(step):
            self._use(value, frozenset())

    def _use(self, value: Value, through: frozenset[int]) -> None:
        if step := self.derived.get(value.number):
            for each in tensors_of(step):
                self._use(each, through | {value.number})
        else:
            self._uses[value.number].append((self.end, through))

    def _try_moving(self, position: int, step: Step, block: Block) -> None:
        """A reshape takes the tensor over, if nothing needs the old shape again."""
        (old,), new = tensors_of(step), step.result
        assert isinstance(new, Value)
        if self._homes.get(old.number) is not block:
            return
        uses = self._uses[old.number]
        later = list(takewhile(lambda use: use[0] > position, reversed(uses)))
        if later and all(new.number in through for _, through in later):
            uses[-len(later) :], self._uses[new.number] = [(position, frozenset())], later[::-1]
            del self.derived[new.number]
            self.positions[id(step)], self._homes[new.number] = position, block

    def last_use(self, owner: Value) -> int | None:
        uses = self._uses.get(owner.number)
        return uses[-1][0] if uses else None

    def path(self, value: Value) -> tuple[Value, list[Step]]:
        """A tensor's owner, and the steps from that to it which change what is seen."""
        steps = list(self._backwards(value))[::-1]
        owner = tensors_of(steps[0])[0] if steps else value
        return owner, [step for step in steps if step.name not in ("view", "view_mut")]

    def _backwards(self, value: Value) -> Iterator[Step]:
        while step := self.derived.get(value.number):
            yield step
            (value,) = tensors_of(step)
