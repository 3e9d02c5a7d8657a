"""Compares the rounds of a loop, for what one compiled body could not do in all of them."""

from __future__ import annotations

from collections.abc import Iterator

import attrs

from rngd_jit.language.recorder import Operand
from rngd_jit.rust.counters import Need
from rngd_jit.source.program import Block, For, Rounds, Statement, Step, Value

Copies = dict[int, tuple[Statement, tuple[int, ...]]]
"""By a statement's `id`: itself, so that the `id` stays its own, and the unrolled rounds that made it."""


def changing_constant(loop: Rounds, copies: Copies) -> Need | None:
    """The first constant of a step, or length of an inner loop, that is not the same in every round.

    It goes by what was recorded, so it does not matter how the number came about.
    """
    earlier: dict[tuple[object, ...], str] = {}
    for body in loop.bodies:
        visits: dict[object, int] = {}
        for statement, rounds in _placed(body, copies, ()):
            # Two calls on one line have sites that are only equal.
            call = tuple(map(id, statement.stack)), rounds
            visits[call] = visits.get(call, 0) + 1
            for what, constant in _constants(statement).items():
                if earlier.setdefault((call, visits[call], what), constant) != constant:
                    return Need(what, statement.stack[0].location, is_bound=not isinstance(statement, Step))
    return None


def _placed(
    block: Block, copies: Copies, around: tuple[int, ...]
) -> Iterator[tuple[Statement, tuple[int, ...]]]:
    """Each statement, with its round of each inner loop. A branch may skip some, so counting will not do."""
    for statement in block:
        rounds = around + copies.get(id(statement), (statement, ()))[1]
        yield statement, rounds
        if isinstance(statement, Rounds):
            for at, body in enumerate(statement.bodies):
                yield from _placed(body, copies, (*rounds, at))
        elif not isinstance(statement, Step):
            yield from _placed(statement.body, copies, rounds)


def _constants(statement: Statement) -> dict[str, str]:
    """As text, in which a NaN equals itself."""
    if isinstance(statement, Step):
        fixed = tuple(given for name, given in statement.operands.items() if name != "start")
        return {f"an argument of `{statement.name}`": repr(_without_tensors(fixed))}
    if isinstance(statement, For):
        return {"the end of a range": str(statement.counter.trips)}
    return {"the end of a range": str(len(statement.bodies))} if isinstance(statement, Rounds) else {}


def _without_tensors(operand: object) -> object:
    if isinstance(operand, Value):
        return None
    if isinstance(operand, Operand) and attrs.has(kind := type(operand)):
        operand = tuple(getattr(operand, field.name) for field in attrs.fields(kind))
    return tuple(map(_without_tensors, operand)) if type(operand) is tuple else operand
