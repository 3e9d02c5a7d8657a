"""One pass through the vector engine in every slice."""

from collections.abc import Callable
from functools import partial
from typing import Annotated, Any, NamedTuple

import numpy as np

from rngd_jit import (
    ClipBinaryOpF32,
    ClipBinaryOpI32,
    Context,
    DType,
    FpBinaryOp,
    FpMulAlu,
    FpUnaryOp,
    FxpBinaryOp,
    HbmTensor,
    IntraSliceReduceOpF32,
    Kernel,
    LogicBinaryOpI32,
    TagMode,
    axes,
    device,
    f32,
    i32,
    m,
)
from rngd_jit.chip import SLICES_PER_CHIP, SLICES_PER_CLUSTER

from .case import SLICE_BYTES, Array, Case

_ROW = 256
_WAYS = 8
S, M, W = axes(S=SLICES_PER_CHIP, M=i32.elements(SLICE_BYTES) // _ROW, W=_ROW)


def _integer_chain(stream: Any) -> Any:
    return (
        stream.vector_logic(LogicBinaryOpI32.BitXor, 0x5A5A)
        .vector_fxp(FxpBinaryOp.AddFxp, 12345)
        .vector_fxp(FxpBinaryOp.MulInt, 77)
        .vector_fxp(FxpBinaryOp.ArithRightShift, 3)
        .vector_clip(ClipBinaryOpI32.Max, -(1 << 27))
        .vector_clip(ClipBinaryOpI32.Min, 1 << 27)
    )


def _numpy_integer_chain(x: Array, out: Array | None = None) -> Array:
    y: Array = np.bitwise_xor(x, 0x5A5A, out=out)
    y += 12345
    y *= 77
    y >>= 3
    return np.clip(y, -(1 << 27), 1 << 27, out=y)


def _float_chain(stream: Any) -> Any:
    return (
        stream.vector_narrow_split()
        .vector_fp_binary(FpBinaryOp.MulF(FpMulAlu.Mul0), 1.5)
        .vector_fp_binary(FpBinaryOp.AddF, 0.25)
        .vector_fp_binary(FpBinaryOp.MulF(FpMulAlu.Mul1), 0.75)
        .vector_widen_concat()
        .vector_clip(ClipBinaryOpF32.Add, 1.0)
        .vector_clip(ClipBinaryOpF32.Max, -3.0)
        .vector_clip(ClipBinaryOpF32.Min, 3.0)
    )


def _numpy_float_chain(x: Array, out: Array | None = None) -> Array:
    y: Array = np.multiply(x, 1.5, out=out)
    y += 0.25
    y *= 0.75
    y += 1.0
    return np.clip(y, -3.0, 3.0, out=y)


def _exp(stream: Any) -> Any:
    return stream.vector_narrow_split().vector_fp_unary(FpUnaryOp.Exp).vector_widen_concat()


def _row_max(stream: Any) -> Any:
    return (
        stream.vector_narrow_split()
        .vector_intra_slice_reduce(IntraSliceReduceOpF32.Max, W)
        .vector_widen_pad()
    )


class _Chain(NamedTuple):
    name: str
    dtype: DType
    operations: int
    steps: Callable[[Any], Any]
    """From the tagged stream to the last step; each stage has a class of its own."""
    numpy: Callable[..., Array]
    reduces: bool = False
    tolerance: float = 0.0


_CHAINS = (
    _Chain("add", i32, 1, lambda stream: stream.vector_fxp(FxpBinaryOp.AddFxp, 1), lambda x: x + 1),
    _Chain("chain", i32, 6, _integer_chain, _numpy_integer_chain),
    _Chain("chain", f32, 6, _float_chain, _numpy_float_chain),
    _Chain("exp", f32, 1, _exp, np.exp, tolerance=1e-6),
    _Chain("max", f32, 1, _row_max, lambda x: x.max(-1), reduces=True),
)


def _kernel(chain: _Chain) -> Kernel:
    dtype = chain.dtype

    @device(chip=1)
    def vector(ctx: Context, x: Annotated[HbmTensor, dtype, m[S, M, W]]) -> HbmTensor:
        x_dm = x.to_dm(ctx.tdma, S / SLICES_PER_CLUSTER, S % SLICES_PER_CLUSTER, m[M, W])
        flits = ctx.main.begin(x_dm).fetch(m[M, W / _WAYS], W % _WAYS).collect()
        y = chain.steps(flits.vector_init().vector_intra_slice_tag(TagMode.Zero)).vector_final()
        result: HbmTensor = (
            y.commit_trim().commit().to_hbm(ctx.tdma, m[S, M] if chain.reduces else m[S, M, W])
        )
        return result

    return vector


def suite() -> list[Case]:
    """A chain's `expected` works in place, in an `out` array if it is given one, so it is a fair peer."""
    return [
        Case(
            suite="vector",
            parameters={"work": chain.name, "type": chain.dtype.name, "ops": chain.operations},
            kernel=partial(_kernel, chain),
            inputs=[(chain.dtype, (S.size, M.size, W.size))],
            expected=chain.numpy,
            nbytes=SLICES_PER_CHIP * SLICE_BYTES,
            tolerance=chain.tolerance,
        )
        for chain in _CHAINS
    ]
