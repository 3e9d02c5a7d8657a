"""Elementwise products of residues of up to 31 bits."""

from typing import Annotated

from rngd_jit import Cmp, Context, DmTensor, FxpBinaryOp, HbmTensor, Kernel, Stash, axes, device, i32, m, pad
from rngd_jit.chip import HBM_BLOCK_BYTES, SLICES_PER_CHIP

from ._common import ceil_div, check_sizes, factory, round_up
from ._residues import (
    ONE,
    OPERAND,
    PRIME,
    Blocks,
    add_by_test,
    canonical,
    chain,
    check_modulus,
    commit,
    remainder,
)


@factory
def modmul(size: int = 1 << 22, modulus: int = PRIME) -> Kernel:
    """`a * b % modulus`, exactly, for i32 `a[size]` and `b[size]` in `[0, modulus)`.

    The modulus is anything from 2 to 2^31 - 1, and need not be prime.
    """
    check_sizes(size=size)
    modulus = check_modulus(modulus)
    (N,) = axes(N=size)
    length = min(OPERAND, round_up(ceil_div(N.size, SLICES_PER_CHIP), HBM_BLOCK_BYTES // 4))
    blocks = Blocks(ceil_div(N.size, length), length)
    Residues = m[pad(N, blocks.size)]

    @device()
    def modmul(
        ctx: Context, a: Annotated[HbmTensor, i32, Residues], b: Annotated[HbmTensor, i32, Residues]
    ) -> HbmTensor:
        return blocks.apply(ctx, lambda a, b: _multiply(ctx, a, b, modulus), a, b)

    return modmul


def _multiply(ctx: Context, a: DmTensor, b: DmTensor, modulus: int) -> DmTensor:
    cells = a.element
    ratio = _ratio(ctx, b, modulus)
    # Centred, `a` is under 2^30, so the ratio's error and the rounding each move the quotient by at most 1/2.
    centred = add_by_test(chain(ctx, a, cells, Cmp.Greater(modulus // 2)), -modulus).vector_final().to_vrf()
    quotient = commit(chain(ctx, ratio, cells).vector_fxp(FxpBinaryOp.MulFxp, centred))
    return canonical(ctx, commit(remainder(ctx, b, centred, quotient, modulus, cells)), modulus)


def _ratio(ctx: Context, b: DmTensor, modulus: int) -> DmTensor:
    """`b * 2^31 / modulus`, off by less than 1."""
    # The shift leaves a factor in [1, 2), whose fraction `MulFxp` can hold.
    shift = 31 - (modulus - 1).bit_length()
    scaled = modulus << shift
    fraction = (ONE * ONE + scaled // 2) // scaled - ONE
    return commit(
        chain(ctx, b, b.element)
        .vector_fxp(FxpBinaryOp.LeftShift, shift)
        .vector_stash()
        .vector_fxp(FxpBinaryOp.MulFxp, fraction)
        .vector_fxp(FxpBinaryOp.AddFxp, Stash)
    )
