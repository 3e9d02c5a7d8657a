"""Compares the rounds of a loop, for what one compiled body could not do in all of them."""

from __future__ import annotations

import attrs

from rngd_jit.language.recorder import Operand
from rngd_jit.rust.counters import Need
from rngd_jit.source.program import For, Rounds, Statement, Step, Value, walk


def changing_constant(loop: Rounds) -> Need | None:
    """The first constant of a step, or length of an inner loop, that is not the same in every round.

    It goes by what was recorded, so it does not matter how the number came about.
    """
    earlier: dict[tuple[object, ...], str] = {}
    for body in loop.bodies:
        visits: dict[tuple[int, ...], int] = {}
        for statement in walk(body):
            call = tuple(map(id, statement.stack))  # two calls on one line have sites that are only equal
            visits[call] = visits.get(call, 0) + 1
            for what, constant in _constants(statement).items():
                if earlier.setdefault((call, visits[call], what), constant) != constant:
                    return what, statement.stack[0].location
    return None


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
