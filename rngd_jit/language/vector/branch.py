"""Tags, the guards that test them, and operands that differ from one element to the next."""

from __future__ import annotations

import enum
from collections.abc import Sequence
from typing import ClassVar, TypeAlias, TypeVar

import attrs

from rngd_jit import chip
from rngd_jit.errors import ConstraintError
from rngd_jit.isa import vector as isa
from rngd_jit.isa.vector import ALL_TAGS, StashRead
from rngd_jit.language.checks import expect
from rngd_jit.language.recorder import Constant, Operand, Recorder
from rngd_jit.language.registers import VrfTensor
from rngd_jit.language.scalars import Real
from rngd_jit.language.stored import Tensor

T = TypeVar("T")
Register: TypeAlias = VrfTensor | StashRead
"""An operand that is read from the VRF: a tensor from `to_vrf`, or `Stash`."""

Stash = StashRead()
"""As an operand: the stream as it was at `vector_stash`."""


def _one_per_bit(given: object, kind: type[T], what: str) -> tuple[T, ...]:
    if not isinstance(given, Sequence) or len(given) != chip.TAG_BITS:
        raise ConstraintError(
            f"{what} takes a list of {chip.TAG_BITS} {kind.__name__}, one for each bit of the tag from the "
            f"lowest, not {given!r}; fill the rest with {'Cmp.False_' if kind is Cmp else 'BitReq.Ignore'}"
        )
    return tuple(expect(item, kind, f"each item of {what}") for item in given)


@attrs.frozen
class Cmp:
    """A test of each element that sets one bit of its tag. The boundary has the stream's type."""

    True_: ClassVar[Cmp]
    """Always sets the bit."""
    False_: ClassVar[Cmp]
    """Never sets the bit. It fills the places that a `TagMode.Comparison` does not need."""

    _test: isa.Comparison
    _boundary: Real = attrs.field(default=0)

    @_boundary.validator
    def _check_boundary(self, _: object, boundary: object) -> None:
        if isinstance(boundary, Tensor | StashRead):
            raise ConstraintError(
                f"a comparison's boundary is a number, not {boundary!r}; to compare two tensors, commit "
                "their difference or their BitXor, and compare that with 0 in a second pass"
            )

    def __repr__(self) -> str:
        name = self._test.name
        return f"Cmp.{name}" if name.endswith("_") else f"Cmp.{name}({self._boundary!r})"

    @staticmethod
    def Equal(boundary: Real) -> Cmp:
        """`element == boundary`. In f32 the two zeros are equal, and NaN equals nothing."""
        return Cmp(isa.Comparison.Equal, boundary)

    @staticmethod
    def Less(boundary: Real) -> Cmp:
        """`element < boundary`. It fails for a NaN."""
        return Cmp(isa.Comparison.Less, boundary)

    @staticmethod
    def Greater(boundary: Real) -> Cmp:
        """`element > boundary`. It fails for a NaN."""
        return Cmp(isa.Comparison.Greater, boundary)

    @staticmethod
    def LessUnsigned(boundary: Real) -> Cmp:
        """`Less` on bit patterns: `LessUnsigned(-0.0)` holds where an f32's sign bit is clear."""
        return Cmp(isa.Comparison.LessUnsigned, boundary)

    @staticmethod
    def GreaterUnsigned(boundary: Real) -> Cmp:
        """`Greater` on bit patterns, read as unsigned integers."""
        return Cmp(isa.Comparison.GreaterUnsigned, boundary)


Cmp.True_, Cmp.False_ = Cmp(isa.Comparison.True_), Cmp(isa.Comparison.False_)


@attrs.frozen
class TagMode(Constant):
    """How each element gets its 4-bit tag."""

    Zero: ClassVar[TagMode]
    """Every tag is 0: for a pass without branches."""

    _comparisons: tuple[Cmp, ...]

    @staticmethod
    def Comparison(comparisons: Sequence[Cmp]) -> TagMode:
        """Bit `i` of an element's tag is set where the `i`th of four comparisons holds."""
        return TagMode(_one_per_bit(comparisons, Cmp, "TagMode.Comparison"))


TagMode.Zero = TagMode(())


class BitReq(enum.Enum):
    """What a guard asks of one bit of the tag."""

    Zero = (0,)
    """The bit is clear: its comparison failed."""
    One = (1,)
    """The bit is set: its comparison held."""
    Ignore = (0, 1)
    """Either."""


class GroupId(enum.Enum):
    """The top bit of a tag."""

    Zero = 0
    """Bit 3 is clear."""
    One = 1
    """Bit 3 is set."""


@attrs.frozen
class TagGuard:
    """A condition on an element's tag."""

    _tags: int

    @staticmethod
    def all() -> TagGuard:
        """Passes every element."""
        return TagGuard(ALL_TAGS)

    @staticmethod
    def matches(pattern: Sequence[BitReq]) -> TagGuard:
        """Passes the tags that meet all four requirements, given from the lowest bit."""
        bits = list(enumerate(_one_per_bit(pattern, BitReq, "a guard's pattern")))
        tags = range(1 << chip.TAG_BITS)
        return TagGuard(sum(1 << tag for tag in tags if all(tag >> at & 1 in bit.value for at, bit in bits)))

    @staticmethod
    def not_matches(pattern: Sequence[BitReq]) -> TagGuard:
        """Passes the tags that `matches` does not."""
        return TagGuard(ALL_TAGS ^ TagGuard.matches(pattern)._tags)

    @staticmethod
    def group(id: GroupId) -> TagGuard:
        """Passes the tags whose top bit is `id`."""
        top = BitReq((expect(id, GroupId, "the id of TagGuard.group").value,))
        return TagGuard.matches([BitReq.Ignore] * (chip.TAG_BITS - 1) + [top])


def passing_tags(guard: object) -> int:
    """A guard as an instruction holds it."""
    tags = expect(guard, TagGuard, "a guard")._tags
    if not tags:
        raise ConstraintError(
            "no tag passes this guard, since not_matches of four Ignore excludes them all; require a bit, or "
            "leave the branch out"
        )
    return tags


def is_register(value: object) -> bool:
    return isinstance(value[0] if isinstance(value, tuple) and value else value, Register)


@attrs.frozen
class VeOperandBuilder(Operand):
    """An operand's branches so far. An element takes the first whose guard it passes, or stays as it is."""

    _branches: tuple[tuple[int, object], ...] = ()

    def imm(self, guard: TagGuard, value: Real | tuple[Real, Real]) -> VeOperandBuilder:
        """One more branch with a number, or a ternary operation's two. There may be three."""
        if is_register(value):
            raise ConstraintError(f"imm takes numbers, not {value!r}; a VRF tensor or Stash goes to rf")
        longer = self._then(guard, value)
        if len(longer._branches) > chip.IMMEDIATES:
            raise ConstraintError(
                f"an operation has {chip.IMMEDIATES} immediate registers, and this is imm number "
                f"{len(longer._branches)}; read the last value from the VRF with rf"
            )
        return longer

    def rf(self, guard: TagGuard, value: Register | tuple[Register, Real]) -> VeOperandBuilder:
        """The last branch, with a VRF tensor or `Stash`; for a ternary operation, with a number too."""
        if not is_register(value):
            raise ConstraintError(f"rf takes a tensor from to_vrf or Stash, not {value!r}; numbers go to imm")
        return self._then(guard, value)

    def _as_operand(self, recorder: Recorder) -> VeOperandBuilder:
        return VeOperandBuilder(tuple((tags, recorder.operand(value)) for tags, value in self._branches))

    def _then(self, guard: TagGuard, value: object) -> VeOperandBuilder:
        for tags, earlier in self._branches:
            if is_register(earlier):
                raise ConstraintError(
                    "an operation has one port to the VRF, and tries it last, so no branch may follow rf; "
                    "put each imm before it"
                )
            if tags == ALL_TAGS:
                raise ConstraintError(
                    "no element reaches this branch, since an earlier guard passes every tag; put the "
                    "unconditional branch last"
                )
        return VeOperandBuilder((*self._branches, (passing_tags(guard), value)))


class Branched:
    """Starts an operand that depends on the tag: `Branched.imm(negative, 0).rf(TagGuard.all(), vrf)`."""

    @staticmethod
    def imm(guard: TagGuard, value: Real | tuple[Real, Real]) -> VeOperandBuilder:
        """A number, or a ternary operation's two, for the elements that pass `guard`."""
        return VeOperandBuilder().imm(guard, value)

    @staticmethod
    def rf(guard: TagGuard, value: Register | tuple[Register, Real]) -> VeOperandBuilder:
        """A VRF tensor or `Stash` for the elements that pass `guard`. No branch may follow."""
        return VeOperandBuilder().rf(guard, value)
