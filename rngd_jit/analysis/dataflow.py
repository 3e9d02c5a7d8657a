"""A schedule's work in our terms: what kind each operation is, and which others gave it its data."""

from __future__ import annotations

from typing import NamedTuple

from rngd_jit.sdk.schedule import CONTEXTS, Operation, Schedule, Tensor
from rngd_jit.text import printable

_MOVES = {
    "DmaLoad": "load",
    "DmaStore": "store",
    "DmaGather": "gather",
    "DmaScatter": "scatter",
    "DmaStos": "copy",
    "DmaDtod": "copy",
    "DmaDtoSpm": "to_spm",
}
_REGISTER_STORES = {"Trf": "to_trf", "Vrf": "to_vrf"}
_LOOKED_THROUGH = 16
"""How many writers a view hands on, the latest first. With all, a chain of tiles would be quadratic."""


class Work(NamedTuple):
    """An operation that takes time."""

    operation: Operation
    position: int
    """Its place in the file; for the rounds of a loop, which share their index, that of the first."""
    kind: str
    queues: tuple[str, ...]
    """All that it occupies, the one that issues it first."""
    reads: tuple[Tensor, ...]
    writes: tuple[Tensor, ...]
    sources: tuple[int, ...]
    """The places in the list of the work whose data it reads, through any views."""


def _queues(operation: Operation) -> tuple[str, ...]:
    """Its type names the queue that issues it, so a context that we do not know loses no work."""
    issuing = [queue for queue in CONTEXTS if operation.tpe.lower().startswith(queue)]
    held = [queue for queue, context in CONTEXTS.items() if context in operation.contexts]
    return tuple(dict.fromkeys(issuing + held)) or ("core",)


def _kind(operation: Operation, writes: tuple[Tensor, ...], has_sources: bool) -> str:
    if operation.tpe == "Core":
        return "control" if operation.name.isdigit() else "sync"
    # What the compiler adds for a table or a bitmap is all that has no source, in a file that names any.
    if has_sources and not operation.description and operation.tpe in ("DmaLoad", "Sub"):
        return "setup"
    if operation.tpe in ("Main", "Sub"):
        if operation.outputs and not operation.inputs:
            return "memset"
        return _REGISTER_STORES.get(writes[0].buffer_type, "pass") if writes else "pass"
    return _MOVES.get(operation.tpe) or printable(operation.tpe)[:16]


def work_of(schedule: Schedule) -> list[Work]:
    """In the file's order."""
    tensors = {tensor.id: tensor for tensor in schedule.tensors}
    has_sources = any(operation.description for operation in schedule.operations)
    found: list[Work] = []
    writers: dict[int, tuple[int, ...]] = {}
    positions: dict[tuple[str, str], int] = {}
    for at, operation in enumerate(schedule.operations):
        sources = tuple(sorted({source for each in operation.inputs for source in writers.get(each, ())}))
        handed_on = sources[-_LOOKED_THROUGH:]
        if operation.end > operation.begin:
            reads, writes = (
                tuple(tensors[each] for each in ids if each in tensors)
                for ids in (operation.inputs, operation.outputs)
            )
            kind = _kind(operation, writes, has_sources)
            if kind != "control":  # which works out a tile's address, and so is a view
                handed_on = (len(found),)
            position = positions.setdefault((operation.name, operation.tpe), at)
            found.append(Work(operation, position, kind, _queues(operation), reads, writes, sources))
        writers |= dict.fromkeys(operation.outputs, handed_on)
    return found
