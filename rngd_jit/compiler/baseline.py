"""An order in which a program fits when run one instruction at a time. The scheduler improves on it."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from rngd_jit.compiler.dependencies import Graph
from rngd_jit.isa.instructions import Instruction
from rngd_jit.isa.memory import Memory
from rngd_jit.isa.trace import Trace

Order = tuple[Instruction, ...]
_FILLS_A_REGISTER = ("to_trf", "to_vrf", "setup")


def candidates(trace: Trace, graph: Graph) -> Iterator[Order]:
    """Source order, and then orders that put off ever more of the work until something needs it."""
    yield trace.instructions
    yield _on_demand(trace, graph, _only_stages)
    yield _on_demand(trace, graph, lambda instruction: not _frees_the_chip(instruction))


def _only_stages(instruction: Instruction) -> bool:
    return instruction.kind in ("load", "gather", "memset", *_FILLS_A_REGISTER)


def _frees_the_chip(instruction: Instruction) -> bool:
    return all(view.buffer.memory is Memory.HBM for view in instruction.writes)


def _on_demand(trace: Trace, graph: Graph, may_wait: Callable[[Instruction], bool]) -> Order:
    """Of an instruction's inputs, the one with the longest chain behind it is made first, and a register
    file is filled last, so that as little as possible is held while the others are made.

    Work waits only for a reader in its own block, so none passes a barrier.
    """
    instructions = trace.instructions
    needed = set().union(*graph)
    depths: list[int] = []
    for earlier in graph:
        depths.append(1 + max((depths[number] for number in earlier), default=0))

    def urgency(number: int) -> tuple[bool, int, int]:
        return instructions[number].kind not in _FILLS_A_REGISTER, depths[number], -number

    done: dict[int, Instruction] = {}
    for root in instructions:
        stack = [] if root.number in needed and may_wait(root) else [root.number]
        while stack:
            if waiting := [number for number in graph[stack[-1]] if number not in done]:
                stack += sorted(waiting, key=urgency)
            else:
                number = stack.pop()
                done.setdefault(number, instructions[number])
    return tuple(done.values())
