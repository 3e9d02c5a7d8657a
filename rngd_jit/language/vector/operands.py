"""What every elementwise operation checks: its type, its ALU and its operands."""

from __future__ import annotations

import math
import numbers
from collections.abc import Sequence
from typing import TypeAlias

from rngd_jit import chip
from rngd_jit.dtypes import DType, f32, i32
from rngd_jit.errors import ConstraintError, MappingError
from rngd_jit.isa import vector as isa
from rngd_jit.isa.memory import View
from rngd_jit.isa.vector import ALL_TAGS, Apply, Number, Operation, Slot, StashRead
from rngd_jit.language.checks import check_dtype, check_reachable, expect
from rngd_jit.language.recorder import forbid
from rngd_jit.language.registers import VrfTensor
from rngd_jit.language.scalars import Real
from rngd_jit.language.stored import readable
from rngd_jit.language.stream import Stream
from rngd_jit.language.vector.branch import GroupId, Register, TagGuard, VeOperandBuilder, passing_tags
from rngd_jit.language.vector.stash import check_stash_read, check_unpaired
from rngd_jit.mapping import Level, Mapping, digits, live_mask, memoised, walk
from rngd_jit.mapping.notation import notation
from rngd_jit.mapping.terms import normalize
from rngd_jit.sdk.versions import EVERY, V0_6, V0_7, Releases, since

Operand: TypeAlias = Real | Register | VeOperandBuilder
"""The second argument of a vector operation: a number, a VRF tensor, `Stash`, or what `Branched` gives."""
TernaryOperand: TypeAlias = tuple[Real | Register, Real] | VeOperandBuilder
"""`(a, b)` of a fused multiply-add, or what `Branched` gives. `b` is a number."""
GroupOperand: TypeAlias = Real | VrfTensor | None
"""One group's operand in pair mode. `None` leaves that group as it is."""
GroupTernaryOperand: TypeAlias = tuple[Real | VrfTensor, Real] | None
"""One group's `(a, b)` in pair mode. `None` leaves that group as it is."""

_F32_OVERFLOW = 2**128 - 2**103  # the least magnitude that rounds to infinity

_GROUPS = {passing_tags(TagGuard.group(group)) for group in GroupId}

_OPERATIONS: dict[str, dict[DType, type[Operation]]] = {
    "vector_logic": {i32: isa.LogicBinaryOpI32, f32: isa.LogicBinaryOpF32},
    "vector_fxp": {i32: isa.FxpBinaryOp},
    "vector_fp_unary": {f32: isa.FpUnaryOp},
    "vector_fp_binary": {f32: isa.FpBinaryOp},
    "vector_fp_ternary": {f32: isa.FpTernaryOp},
    "vector_intra_slice_reduce": {i32: isa.IntraSliceReduceOpI32, f32: isa.IntraSliceReduceOpF32},
    "vector_fp_div": {f32: isa.FpDivBinaryOp},
    "vector_clip": {i32: isa.ClipBinaryOpI32, f32: isa.ClipBinaryOpF32},
    "vector_inter_slice_reduce": {i32: isa.InterSliceReduceOpI32, f32: isa.InterSliceReduceOpF32},
}


def apply(stream: Stream, step: str, operation: Operation, mode: object, operand: object) -> Stream:
    """The stream after a binary or ternary operation."""
    branches = operand._branches if isinstance(operand, VeOperandBuilder) else ((ALL_TAGS, operand),)
    return _apply(stream, step, operation, mode, [branches])


def apply_pair(stream: Stream, step: str, operation: Operation, mode: object, *operands: object) -> Stream:
    """The pair after a binary or ternary operation. `None` skips a group."""
    if any(isinstance(operand, VeOperandBuilder) for operand in operands):
        raise ConstraintError(
            "in pair mode the tag picks the group, so an operand cannot be Branched; give each group a "
            "number, a tensor from to_vrf, or None"
        )
    groups = [() if operand is None else ((ALL_TAGS, operand),) for operand in operands]
    return _apply(stream, step, operation, mode, groups)


def apply_unary(stream: Stream, operation: object, *guards: int | None) -> Stream:
    """The stream after a function of the elements that pass their group's guard. `None` skips a group."""
    checked = check_operation(stream, operation, "vector_fp_unary", claim=any(guards))
    groups = tuple((Slot(guard, ()),) if guard else () for guard in guards)
    return stream.then(Apply(checked, (0,), groups)) if any(groups) else stream


def zip_pair(stream: Stream, step: str, operation: Operation, mode: object) -> Stream:
    check_operation(stream, operation, step)
    return stream.then(isa.Zip(operation, expect(mode, isa.BinaryArgMode, "the mode of a zip").value))


def _apply(
    stream: Stream,
    step: str,
    operation: Operation,
    mode: object,
    groups: Sequence[Sequence[tuple[int, object]]],
) -> Stream:
    check_operation(stream, operation, step, claim=any(groups))
    ternary = isinstance(operation, isa.FpTernaryOp)
    modes: type[isa.BinaryArgMode | isa.TernaryArgMode] = isa.TernaryArgMode if ternary else isa.BinaryArgMode
    arguments = expect(mode, modes, f"the mode of {step}_with_mode").value
    if not any(groups):
        return stream
    resolve = _ternary if ternary else _binary
    slots = tuple(tuple(Slot(tags, resolve(stream, given)) for tags, given in group) for group in groups)
    stream = stream.then(Apply(operation, arguments, slots))
    by_group = any(slot.guard in _GROUPS and isinstance(slot.operands[0], StashRead) for slot in slots[0])
    if by_group:
        forbid(
            "the vendor's compiler cannot read Stash under a guard on the tag's top bit alone, which is the "
            "group's; put the comparison in a lower bit, and guard on that",
            Releases(V0_6, V0_6),
            doubted=since(V0_6),  # earlier SDKs had no other guard
        )
    count = sum(isinstance(operand, View) for operand in isa.operands_of(stream.stages))
    if count > chip.VRF_OPERANDS:
        raise ConstraintError(
            f"a pass takes at most {chip.VRF_OPERANDS} VRF operands, and this is number {count}; commit, and "
            "do the rest in a second pass"
        )
    return stream


def check_operation(stream: Stream, given: object, step: str, claim: bool = True) -> Operation:
    """The operation suits the step and the stream's type and, if it is to `claim` it, its ALU is free."""
    kinds = _OPERATIONS[step]
    advice = "use the float stages for f32" if i32 in kinds else "convert it first with vector_fxp_to_fp"
    check_dtype(stream.dtype, tuple(kinds), step, advice)
    operation = expect(given, kinds[stream.dtype], f"the operation of {step} on {stream.dtype}")
    used = {stage.operation.alu: stage.operation for stage in stream.stages if hasattr(stage, "operation")}
    if claim and operation.alu in used:
        raise ConstraintError(
            f"a pass uses each ALU once, but {operation} needs {operation.alu}, which {used[operation.alu]} "
            f"already uses; {_way_out(operation, used)}"
        )
    return operation


def _way_out(operation: Operation, used: dict[str, Operation]) -> str:
    for other in type(operation):
        if other.value[0] == operation.value[0] and other.alu not in used:
            return f"use FpBinaryOp.MulF(FpMulAlu.{isa.FpMulAlu(other.alu).name})"
    if operation is isa.FpBinaryOp.DivF:
        return "use vector_fp_div, which has a divider of its own"
    return "commit, and do the rest in a second pass"


def _binary(stream: Stream, operand: object) -> tuple[Number | View | StashRead, ...]:
    if isinstance(operand, StashRead):
        check_unpaired(stream, "Stash")
        check_stash_read(stream)
        return (operand,)
    if isinstance(operand, VrfTensor):
        return (_vrf(stream, operand),)
    return (number(stream.dtype, operand, "an operand", " or a tensor from to_vrf"),)


def _ternary(stream: Stream, operands: object) -> tuple[Number | View | StashRead, ...]:
    if not isinstance(operands, tuple) or len(operands) != 2:
        raise ConstraintError(f"a ternary operation takes its operands as a tuple (a, b), not {operands!r}")
    first, second = operands
    if isinstance(second, Register):
        raise ConstraintError(
            "only the first of a ternary operation's operands can come from the VRF or the stash; swap them, "
            "and use TernaryArgMode.Mode021"
        )
    return *_binary(stream, first), number(stream.dtype, second, "the second operand")


def number(dtype: DType, given: object, what: str, alternative: str = "") -> Number:
    """A constant of the stream's type."""
    kind, name = (numbers.Real, "a number") if dtype.is_float else (numbers.Integral, "an integer")
    if isinstance(given, bool) or not isinstance(given, numbers.Real) or not isinstance(given, kind):
        shown = repr(given)
        if getattr(given, "ndim", 0):
            shown = "an array; a kernel has no constant tensors, so make it a parameter"
        raise ConstraintError(f"{what} of an {dtype} stream is {name}{alternative}, not {shown}")
    value = int(given) if isinstance(given, numbers.Integral) else float(given)
    if dtype.is_float:
        if _F32_OVERFLOW <= abs(value) < math.inf:
            raise ConstraintError(
                f"{given} is outside f32, which ends near 3.4e38; write math.inf for infinity"
            )
        return float(value)
    if value not in dtype.range:
        wrapped = value - (1 << dtype.bits)
        hint = f"; {wrapped} has the same bits" if wrapped in dtype.range else ""
        raise ConstraintError(
            f"{given} is outside {dtype}, which holds {dtype.range[0]} to {dtype.range[-1]}{hint}"
        )
    return value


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
        if view.first_unit != space.shift or live_mask(space.mapping.terms) & ~live_mask(view.space.terms):
            raise MappingError(
                f"each live slice reads its operand from its own VRF, but {sides}; load the operand with the "
                "stream's mappings"
            )
        forbid(
            f"{sides}; each slice uses what its own VRF holds, and from {V0_7} SDKs demand equal mappings. "
            "Load the operand with the stream's, or name them with its reshape",
            since(V0_7),
            doubted=EVERY,
        )
    check_reachable(space.mapping.terms, normalize(stream.local_terms), view.local)
    if not _is_one_access(stream.packet, view.element):
        forbid(
            f"the VRF gives a packet either one cell or neighbouring ones, and {view.element!r} has neither "
            f"for {stream.packet!r}; load it with the packet's digits innermost, or with none of them",
            since(V0_7),
        )
    return view


@memoised
def _is_one_access(packet: Mapping, element: Mapping) -> bool:
    loops = walk((Level(packet.terms),), (Level(element.terms),)).loops
    return all(loop.stride == loop.step for loop in loops) or not any(loop.stride for loop in loops)
