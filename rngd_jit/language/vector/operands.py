"""What every elementwise operation checks: its ALU and its operands."""

from __future__ import annotations

import numbers
from typing import TypeAlias

from rngd_jit import chip
from rngd_jit.errors import ConstraintError, MappingError, warn
from rngd_jit.isa.memory import View
from rngd_jit.isa.vector import ALL_TAGS, Apply, Number, Operation, Slot
from rngd_jit.language.checks import check_reachable
from rngd_jit.language.stream import Stream
from rngd_jit.language.tensors import VrfTensor, readable
from rngd_jit.mapping import digits, live_mask
from rngd_jit.mapping.terms import normalize, notation

Operand: TypeAlias = int | float | VrfTensor


def apply(stream: Stream, operation: Operation, mode: tuple[int, ...], *operands: Operand) -> Stream:
    """The stream after an operation on every element."""
    claim_alu(stream, operation)
    slot = Slot(ALL_TAGS, tuple(resolve(stream, operand) for operand in operands))
    stream = stream.then(Apply(operation, mode, ((slot,),)))
    _check_vrf_count(stream)
    return stream


def claim_alu(stream: Stream, operation: Operation) -> None:
    for stage in stream.stages:
        earlier = getattr(stage, "operation", None)
        if earlier and earlier.alu == operation.alu:
            raise ConstraintError(
                f"a pass uses each ALU once, but {operation} needs {operation.alu}, which {earlier} already "
                "uses; commit, and do the rest in a second pass"
            )


def resolve(stream: Stream, operand: object) -> Number | View:
    """An operand as an instruction holds it."""
    return _vrf(stream, operand) if isinstance(operand, VrfTensor) else _number(stream, operand)


def _number(stream: Stream, operand: object) -> Number:
    dtype = stream.dtype
    if dtype.is_float and isinstance(operand, numbers.Real) and not isinstance(operand, bool):
        return float(operand)
    if isinstance(operand, bool) or not isinstance(operand, numbers.Integral):
        number = "a number" if dtype.is_float else "an integer"
        raise ConstraintError(
            f"an operand of an {dtype} stream is {number} or a tensor from to_vrf, not {operand!r}"
        )
    if int(operand) not in dtype.range:
        raise ConstraintError(
            f"the operand {operand} is outside {dtype}, which holds {dtype.range[0]} to {dtype.range[-1]}"
        )
    return int(operand)


def _vrf(stream: Stream, tensor: VrfTensor) -> View:
    view, space = readable(tensor, VrfTensor, "the VRF operand"), stream.space
    if view.dtype != stream.dtype:
        raise ConstraintError(
            f"the VRF operand is {view.dtype} and the stream is {stream.dtype}; load it as {stream.dtype}"
        )
    if extra := digits.missing(view.element.terms, stream.local_terms):
        raise MappingError(
            f"the VRF operand {view.element!r} has {notation(extra)}, which the stream's time "
            f"{stream.time!r} and packet {stream.packet!r} lack; fetch the stream with it, or "
            "load a tile of the operand"
        )
    if not space.holds(view):
        sides = f"the stream has {space} and the VRF operand has {tensor._space}"
        if view.shift != space.shift or (live_mask(space.mapping.terms) << space.shift) & ~view.units:
            raise MappingError(
                f"each live slice reads its operand from its own VRF, but {sides}; load the operand with the "
                "stream's mappings"
            )
        warn(f"{sides}; each slice uses what its own VRF holds, and later SDKs demand equal mappings")
    check_reachable(space.mapping.terms, normalize(stream.local_terms), view.local)
    return view


def _check_vrf_count(stream: Stream) -> None:
    slots = (
        s for stage in stream.stages if isinstance(stage, Apply) for group in stage.groups for s in group
    )
    count = sum(isinstance(operand, View) for slot in slots for operand in slot.operands)
    if count > chip.VRF_OPERANDS:
        raise ConstraintError(
            f"a pass takes at most {chip.VRF_OPERANDS} VRF operands, and this is number {count}; commit, and "
            "do the rest in a second pass"
        )
