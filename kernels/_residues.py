"""Passes of arithmetic modulo p < 2^31, on a vector engine that has no 64-bit product.

`MulInt` gives a product's low 32 bits, and `MulFxp` the product over 2^31, rounded. The second estimates the
quotient of x * w by p to within 1, so x * w - quotient * p lies in (-p, p) and its low bits are all of it.
"""

from __future__ import annotations

from collections.abc import Callable
from numbers import Integral
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

import rngd_jit as rj
from rngd_jit import BitReq, Branched, Cmp, Context, DmTensor, FxpBinaryOp, HbmTensor, VrfTensor, i32, m
from rngd_jit.chip import SLICES_PER_CHIP, SLICES_PER_CLUSTER, VRF_BYTES

from . import _loops
from ._common import ceil_div

OPERAND = VRF_BYTES // 4
"""The residues in an operand that fills the VRF's 8 KiB."""
PRIME = 15 * 2**27 + 1
"""The default modulus, which has an NTT of every length."""
ONE = 1 << 31
"""1.0 to `MulFxp`."""

_Factor = TypeVar("_Factor", int, NDArray[np.int64])
_HOLDS = rj.TagGuard.matches([BitReq.One, BitReq.Ignore, BitReq.Ignore, BitReq.Ignore])
_FAILS = rj.TagGuard.matches([BitReq.Zero, BitReq.Ignore, BitReq.Ignore, BitReq.Ignore])


def check_modulus(modulus: object) -> int:
    if not isinstance(modulus, Integral) or not 2 <= int(modulus) < ONE:
        raise rj.ArgumentError(
            f"residues are held in i32, so the modulus is an integer from 2 to {ONE - 1:,}, not {modulus!r}; "
            "split a larger one into such factors"
        )
    return int(modulus)


def shoup(w: _Factor, modulus: int) -> tuple[_Factor, _Factor]:
    """The residue of `w` nearest to zero, and its ratio to the modulus as `MulFxp` takes it."""
    centred = (w + modulus // 2) % modulus - modulus // 2
    return centred, (centred * ONE + modulus // 2) // modulus


class Blocks:
    """Deals `count` blocks of `length` residues to the slices: one each, in as many rounds as it takes."""

    def __init__(self, count: int, length: int) -> None:
        rounds = ceil_div(count, SLICES_PER_CHIP)
        sizes = {"Round": rounds, "Cluster": 2, "S": ceil_div(count, 2 * rounds), "E": length}
        self._round, cluster, slices, self._element = rj.axes(**sizes)
        self.cluster, self.slice = m[cluster], m[rj.pad(slices, SLICES_PER_CLUSTER)]
        self._layout = m[self._round, cluster, slices, self._element]
        self.size = self._layout.size
        """The residues in all the blocks, with those that even out the rounds."""

    def apply(self, ctx: Context, work: Callable[..., DmTensor], *inputs: HbmTensor) -> HbmTensor:
        """`work` of each block of the inputs, laid out as the first is. They have `size` positions."""
        result = HbmTensor.new(i32, self._layout)
        for at in _loops.rounds(ctx, self._round.size):
            tiles = [x.reshape(self._layout).tile(at, self._round, 1) for x in inputs]
            done = work(*(x.to_dm(ctx.tdma, self.cluster, self.slice, self._element) for x in tiles))
            relabel(done, m[self._element]).to_hbm_view(ctx.tdma, result.tile(at, self._round, 1))
        return result.reshape(inputs[0].element)


def relabel(x: DmTensor, element: rj.Mapping) -> DmTensor:
    return x.reshape(x.cluster, x.slice, element)


def chain(ctx: Context, x: DmTensor, cells: rj.Mapping, test: Cmp | None = None) -> rj.VectorBranchTensor:
    """Streams `x`, in the order of `cells`, into the vector engine. `test` is for `branch`."""
    tag = rj.TagMode.Comparison([test, Cmp.False_, Cmp.False_, Cmp.False_]) if test else rj.TagMode.Zero
    return ctx.main.begin(x).fetch(*cells.split(8)).collect().vector_init().vector_intra_slice_tag(tag)


def add_by_test(stream: rj.VectorBranchTensor, passed: int, failed: int = 0) -> rj.VectorFxpTensor:
    """Adds one number to the elements that passed `chain`'s test, and another to the rest."""
    return stream.vector_fxp(FxpBinaryOp.AddFxp, Branched.imm(_HOLDS, passed).imm(_FAILS, failed))


def commit(stream: rj.VectorFxpTensor) -> DmTensor:
    return stream.vector_final().commit_trim().commit()


def remainder(
    ctx: Context, x: DmTensor, w: VrfTensor | None, quotient: DmTensor, modulus: int, cells: rj.Mapping
) -> rj.VectorFxpTensor:
    """The low 32 bits of `x * w - quotient * modulus`. No `w` stands for 1."""
    (Side,) = rj.axes(Side=2)
    time, packet = cells.split(8)
    return (
        ctx.main.begin_interleaved(x, quotient, Side)
        .fetch(m[time, Side], packet)
        .collect()
        .vector_init()
        .vector_intra_slice_unzip(Side)
        .vector_fxp(FxpBinaryOp.MulInt, w, modulus)
        .vector_fxp_zip(FxpBinaryOp.SubFxp)
    )


def canonical(ctx: Context, x: DmTensor, modulus: int) -> DmTensor:
    """From (-modulus, modulus) to [0, modulus)."""
    return commit(add_by_test(chain(ctx, x, x.element, Cmp.Less(0)), modulus))
