"""What SDK 0.4 and 0.5 spell otherwise than the language does."""

from __future__ import annotations

import enum
from typing import Any

import attrs

from rngd_jit.errors import ConstraintError
from rngd_jit.language import GroupId, Stash, TagGuard
from rngd_jit.language.vector.branch import VeOperandBuilder, is_register
from rngd_jit.sdk.spellings import ADDRESSED


class Marker(enum.Enum):
    """Values that only choose a spelling, a queue or a place."""

    Main, Sub = "Tu::Main", "Tu::Sub"
    Tensor, Pcie = "Dma::Tensor", "Dma::Pcie"
    FirstHalf, SecondHalf, Full = "TrfAddress::FirstHalf", "TrfAddress::SecondHalf", "TrfAddress::Full"
    Plain, Relu = "Activation::None", "Activation::Relu"


@attrs.frozen
class BranchOperands:
    """An operand for each group of tags."""

    _tagged: tuple[tuple[Any, GroupId], ...] = ()

    def branch(self, operand: Any, group: GroupId) -> BranchOperands:
        return BranchOperands((*self._tagged, (operand, group)))

    def stash_branch(self, group: GroupId) -> BranchOperands:
        return self.branch(Stash, group)


def _same(v: Any) -> Any:
    return v


# Each operand becomes the tuple that those SDKs also take in its place.
SPELLINGS: dict[str, Any] = {
    **{marker.value: marker for marker in Marker},
    **dict.fromkeys(("InputCmp::I32", "InputCmp::F32", "ArrayVec::new", "BinaryOperandTag::always"), _same),
    **dict.fromkeys(("VeRhs::constant", "VeRhs::Const", "VeRhs::vrf", "VeRhs::from"), _same),
    "BinaryOperandTag::group": lambda operand, group: (operand, group),
    "TernaryOperandTag::always": lambda first, second: (first, second),
    "TernaryOperandTag::group": lambda first, second, group: ((first, second), group),
    "BranchOperands::new": lambda: BranchOperands(),
    "TagFilter::All": TagGuard.all(),
    "TagFilter::Group": TagGuard.group,
}
RENAMED = {"InputCmpI32": "Cmp", "InputCmpF32": "Cmp"}
TYPES = {*RENAMED, *(spelling.partition("::")[0] for spelling in SPELLINGS)}


def step(name: str, values: list[Any]) -> tuple[str, list[Any]]:
    """The language's name and arguments for a call of a method."""
    if name.endswith("_at") and name.removesuffix("_at") in ADDRESSED:
        return name.removesuffix("_at"), values[:-1]
    if name == "commit_cast" and values in ([Marker.Plain], [Marker.Relu]):
        return name + "_relu" * (values[0] is Marker.Relu), []
    return name, list(map(_operand, values)) if name.startswith("vector_") else values


def _is_tagged(given: object) -> bool:
    return type(given) is tuple and len(given) == 2 and isinstance(given[1], GroupId | TagGuard)


def _operand(given: Any) -> Any:
    listed = list(given._tagged) if isinstance(given, BranchOperands) else given
    if not isinstance(listed, list) and not _is_tagged(given):
        return given
    tagged = [
        each if _is_tagged(each) else (each, TagGuard.all())
        for each in (listed if isinstance(listed, list) else [listed])
    ]
    guards = [TagGuard.group(guard) if isinstance(guard, GroupId) else guard for _, guard in tagged]
    if guards == [TagGuard.all()]:
        return tagged[0][0]
    if not guards or TagGuard.all() in guards or len(set(guards)) < len(guards):
        raise ConstraintError(
            "give one operand for all elements, or at most one for each GroupId: SDK 0.5 applies every "
            "operand that an element matches, and 0.6 only the first"
        )
    built = VeOperandBuilder()
    # The groups share no element, so the order is free, and the hardware tries the register last.
    for (operand, _), guard in sorted(
        zip(tagged, guards, strict=True), key=lambda each: is_register(each[0][0])
    ):
        built = (built.rf if is_register(operand) else built.imm)(guard, operand)
    return built
