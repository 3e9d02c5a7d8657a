"""Finds the results that a kernel drops, where that leaves out work which its author asked for."""

from __future__ import annotations

from itertools import chain

from rngd_jit.errors import warn
from rngd_jit.language import host_code
from rngd_jit.origin import blamed
from rngd_jit.source.effects import Fill, Flow, Move, Watch
from rngd_jit.source.program import Source, Step, Value, flattened, walk


def warn_of_leftovers(source: Source) -> None:
    steps = [each for each in walk(source.body) if type(each) is Step]
    used = set(map(id, chain.from_iterable([step.operands.values() for step in steps])))
    used.update(id(value) for _, value in source.results)
    unused = {
        id(step.result): step
        for step in reversed(steps)  # a step that changes nothing gives its receiver back
        if id(step.result) not in used and isinstance(step.result, Value)
    }
    for step in steps if unused else ():
        if step.name.startswith("vector_"):  # only these hold a tensor inside an operand
            for operand in flattened(step.operands.values()):
                unused.pop(id(operand), None)
    if not unused:
        return
    continued = {id(step.operands.get("self")) for step in steps if id(step.result) not in unused}
    is_for_timing = not _has_outputs(source, steps)
    for step in {id(step.stack): step for step in reversed(unused.values())}.values():  # once for all rounds
        if message := _complaint(step, id(step.operands.get("self")) in continued, is_for_timing):
            warn(message, blamed(step.stack).location if step.stack else source.location)


def _has_outputs(source: Source, steps: list[Step]) -> bool:
    arguments = {parameter.view.buffer for parameter in source.parameters}
    return bool(source.results) or any(
        isinstance(effect, Watch)
        or (isinstance(effect, Move | Fill | Flow) and effect.target.buffer in arguments)
        for step in steps
        for effect in step.effects
    )


def _complaint(step: Step, receiver_goes_on: bool, is_for_timing: bool) -> str | None:
    result = step.result
    assert isinstance(result, Value)
    if "packet" in result.mappings:
        if receiver_goes_on and not step.name.startswith("begin"):
            return (
                f"the result of {step.name} is dropped, so the pass goes on without that step: a step gives "
                f"a new stream, and leaves the old one as it was. Write `stream = stream.{step.name}(...)`"
            )
        return (
            f"this pass stops at {step.name} and is never finished, so none of it runs; end it with "
            "commit_trim and then commit or commit_view, or with to_trf or to_vrf"
        )
    # A tensor that merely goes unused may be there for its mappings, or for a loop that has no rounds.
    if step.name == "new" or not host_code.is_discarded(step.stack, step.name):
        return None
    if not step.effects:
        return f"the result of {step.name} is dropped, and that step changes nothing in place; use its result"
    if is_for_timing and not (result.kind == "HbmTensor" and len(step.stack) == 1):
        return None
    return (
        f"the result of {step.name} is dropped, so nothing reads the new {result.kind} that it writes; use "
        "or return it, or write into an existing tensor with commit_view, to_dm_view or to_hbm_view"
    )
