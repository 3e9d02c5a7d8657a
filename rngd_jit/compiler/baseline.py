"""Orders in which to run a program one instruction at a time. The first that fits guides the scheduler."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from rngd_jit.compiler.dependencies import Graph
from rngd_jit.isa.instructions import Instruction
from rngd_jit.isa.memory import Memory
from rngd_jit.isa.trace import Trace

Order = tuple[Instruction, ...]
_FILLS_A_REGISTER = ("to_trf", "to_vrf", "to_spm", "setup")


def candidates(trace: Trace, graph: Graph) -> Iterator[Order]:
    """The vendor's order, and then others that may hold less memory."""
    yield _depth_first(trace, graph, _stays_on_chip)
    yield _depth_first(trace, graph, _stays_on_chip, _FILLS_A_REGISTER)
    yield trace.instructions
    yield _depth_first(trace, graph, _only_stages, _FILLS_A_REGISTER)


def _only_stages(instruction: Instruction) -> bool:
    return instruction.kind in ("load", "gather", "memset", *_FILLS_A_REGISTER)


def _stays_on_chip(instruction: Instruction) -> bool:
    return instruction.writes[0].buffer.memory is not Memory.HBM


def _depth_first(
    trace: Trace, graph: Graph, may_wait: Callable[[Instruction], bool], last: tuple[str, ...] = ()
) -> Order:
    """Work that may wait is put off until something in its block needs it. Of an instruction's inputs, the
    one with the longest chain behind it is made first, but those of the kinds in `last` follow the rest."""
    instructions = trace.instructions
    needed = {number for earlier in graph for number in earlier}
    depths: list[int] = []
    for earlier in graph:
        depths.append(1 + max(map(depths.__getitem__, earlier)) if earlier else 0)

    def urgency(number: int) -> tuple[bool, int, int]:
        return not last or instructions[number].kind not in last, depths[number], -number

    done: dict[int, Instruction] = {}
    for root in instructions:
        if root.number in needed and may_wait(root):
            continue
        stack = [root.number]
        while stack:
            if waiting := [number for number in graph[stack[-1]] if number not in done]:
                stack += sorted(waiting, key=urgency) if waiting[1:] else waiting
            else:
                number = stack.pop()
                done[number] = instructions[number]
    return tuple(done.values())
