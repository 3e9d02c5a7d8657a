"""The arguments of steps that are neither tensors nor indices: numbers, operations, guards and switches."""

from __future__ import annotations

import enum
import itertools
from collections.abc import Callable
from typing import Any

import attrs
import numpy as np

from rngd_jit import chip
from rngd_jit.dtypes import DType, f32
from rngd_jit.isa.switch_config import SwitchConfig
from rngd_jit.isa.vector import StashRead
from rngd_jit.language import BitReq, Cmp, GroupId, TagGuard, TagMode
from rngd_jit.language.vector.branch import VeOperandBuilder
from rngd_jit.source.program import Value


def _guards() -> dict[int, str]:
    """By the tags that each passes. A later entry is the shorter way to say the same."""
    found = {}
    for name in ("not_matches", "matches"):
        for pattern in itertools.product(BitReq, repeat=chip.TAG_BITS):
            listed = ", ".join(f"BitReq::{each.name}" for each in pattern)
            found[getattr(TagGuard, name)(pattern)._tags] = f"TagGuard::{name}([{listed}])"
    found |= {TagGuard.group(each)._tags: f"TagGuard::group(GroupId::{each.name})" for each in GroupId}
    return found | {TagGuard.all()._tags: "TagGuard::all()"}


_GUARDS = _guards()


def number(value: Any, dtype: DType) -> str:
    """A constant of any of the device's types."""
    if dtype is f32:
        single = np.float32(value)
        if np.isfinite(single):
            return f"{single!s}f32".replace("e+", "e")
        named = {0x7F800000: "INFINITY", 0xFF800000: "NEG_INFINITY", 0x7FC00000: "NAN"}
        bits = int(single.view(np.uint32))
        return f"f32::{named[bits]}" if bits in named else f"f32::from_bits({bits:#x})"
    if dtype.is_float:
        return f"const {{ {dtype}::from_f32({number(value, f32).removesuffix('f32')}) }}"
    return f"const {{ i4::from_i32({int(value)}) }}" if dtype.bits == 4 else str(int(value))


def operand(given: Any, dtype: DType, borrow: Callable[[Value], str]) -> str:
    """`dtype` is the stream's, and `borrow` writes a reference to a tensor."""

    def inner(each: Any) -> str:
        return operand(each, dtype, borrow)

    match given:
        case Value():
            return borrow(given)
        case None:
            return "()"
        case StashRead():
            return "Stash"
        case tuple():
            return f"({', '.join(map(inner, given))})"
        case enum.Enum() if given.name.startswith("MulF") and hasattr(type(given), "MulF"):
            return f"FpBinaryOp::MulF(FpMulAlu::{given.name.removeprefix('MulF')})"
        case enum.Enum():
            return f"{type(given).__name__}::{given.name}"
        case TagGuard():
            return _GUARDS[given._tags]
        case TagMode():
            listed = ", ".join(map(inner, given._comparisons))
            return f"TagMode::Comparison([{listed}])" if listed else "TagMode::Zero"
        case Cmp():
            name = given._test.name
            return f"Cmp::{name[:-1]}" if name.endswith("_") else f"Cmp::{name}({inner(given._boundary)})"
        case VeOperandBuilder():
            calls = (
                f"{'rf' if _is_register(value) else 'imm'}({_GUARDS[tags]}, {inner(value)})"
                for tags, value in given._branches
            )
            return "Branched::" + ".".join(calls)
        case SwitchConfig():
            fields = ", ".join(f"{name}: {size}" for name, size in attrs.asdict(given).items())
            return f"SwitchConfig::{type(given).__name__.removesuffix('Config')}" + f" {{ {fields} }}" * bool(
                fields
            )
    return number(given, dtype)


def _is_register(value: object) -> bool:
    return isinstance(value[0] if type(value) is tuple else value, Value | StashRead)
