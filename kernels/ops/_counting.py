"""Whole numbers in order, made on the chip, which has no counter that a pass could read."""

from rngd_jit import (
    BinaryArgMode,
    BitReq,
    Context,
    DmTensor,
    FxpBinaryOp,
    LogicBinaryOpI32,
    Mapping,
    Stash,
    TagGuard,
    TagMode,
    VectorBranchTensor,
    axes,
    chip,
    i32,
    m,
    pad,
)
from rngd_jit.language.context import TuContext

from .._common import padded
from .._vector import WAYS


def tagged(
    queue: TuContext, x: DmTensor, time: Mapping, packet: Mapping, mode: TagMode = TagMode.Zero
) -> VectorBranchTensor:
    """`x`, of i32 or f32, at the start of the vector engine's chain."""
    return queue.begin(x).fetch(time, packet).collect().vector_init().vector_intra_slice_tag(mode)


def where(bit: int) -> TagGuard:
    """Passes the elements whose tag has this bit set."""
    return TagGuard.matches([BitReq.One if at == bit else BitReq.Ignore for at in range(chip.TAG_BITS)])


def renamed(x: DmTensor, element: Mapping) -> DmTensor:
    """The first cells of each of `x`'s slices under another mapping."""
    return x.reshape(x.cluster, x.slice, pad(element, x.element.size))


def counted(ctx: Context, count: int, cluster: Mapping, slice: Mapping) -> DmTensor:
    """The i32 numbers from 0, at least `count` of them, in each of these slices.

    A transpose puts a 0 and a 1 side by side. Each later pass takes two such numbers as digits, and so
    squares their count.
    """
    (Bit,) = axes(Bit=2)
    digits = [DmTensor.new(i32, cluster, slice, pad(1, Bit.size)) for _ in range(Bit.size)]
    for value, digit in enumerate(digits):
        digit.memset(value, ctx.sub)
    bits = ctx.main.begin_interleaved(digits[0], digits[1], Bit).fetch(Bit, pad(1, Bit.size)).collect()
    numbers = bits.transpose(m[1], pad(Bit, WAYS)).commit_trim(Bit).commit()
    while (base := numbers.element.size) < count:
        High, Low = axes(High=min(base, -(-count // base)), Low=base)
        highs = (
            ctx.main.begin(renamed(numbers, High)).fetch(*padded(High, WAYS).split(WAYS)).collect().to_vrf()
        )
        Steps, Packet = Low.split(min(base, WAYS))
        numbers = (
            tagged(ctx.main, renamed(numbers, Low), m[High, Steps], Packet)
            .vector_stash()
            .vector_logic_with_mode(LogicBinaryOpI32.BitOr, BinaryArgMode.Mode11, highs)
            .vector_fxp(FxpBinaryOp.MulInt, base)
            .vector_fxp(FxpBinaryOp.AddFxp, Stash)
            .vector_final()
            .commit_trim(Packet)
            .commit()
        )
    return numbers
