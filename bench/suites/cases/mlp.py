"""A SwiGLU MLP with its norm, as one kernel of blocks."""

from functools import partial
from typing import Annotated

import attrs
import numpy as np

from rngd_jit import Context, HbmTensor, Kernel, axes, bf16, device, m
from rngd_kernels import ops

from .case import Array, Case, peak_mac_per_ns


def mlp(tokens: int = 16, width: int = 2048, inner: int = 8192) -> Kernel:
    M, K, N = axes(M=tokens, K=width, N=inner)

    @device(chip=1, macs=3 * tokens * width * inner)
    def mlp(
        ctx: Context,
        x: Annotated[HbmTensor, bf16, m[M, K]],
        g: Annotated[HbmTensor, bf16, m[K]],
        gate: Annotated[HbmTensor, bf16, m[N, K]],
        up: Annotated[HbmTensor, bf16, m[N, K]],
        down: Annotated[HbmTensor, bf16, m[K, N]],
    ) -> HbmTensor:
        h = ops.rms_norm(ctx, x, g, over=K)
        a = ops.swiglu(ctx, ops.contract(ctx, h, gate, over=K), ops.contract(ctx, h, up, over=K))
        return ops.store(ctx, ops.contract(ctx, a, down, over=N), m[M, K])

    return mlp


def _expected(*arrays: Array) -> Array:
    x, g, gate, up, down = (each.astype(np.float32) for each in arrays)
    h = (x / np.sqrt((x * x).mean(1, keepdims=True) + 1e-5) * g).astype(bf16.numpy).astype(np.float32)
    gates = h @ gate.T
    a = gates * (1 + np.tanh(gates / 2)) / 2 * (h @ up.T)
    return np.asarray(a.astype(bf16.numpy).astype(np.float32) @ down.T)


@attrs.frozen(kw_only=True)
class _Rounded(Case):
    """A rounding to bf16 may fall the other way than NumPy's, so the tolerance is of the typical value."""

    def is_correct(self, result: Array) -> bool:
        expected = self.expected(*self.arrays())
        return result.shape == expected.shape and np.allclose(
            result, expected, 0, self.tolerance * expected.std()
        )


def mlp_case(suite: str, tokens: int, width: int, inner: int) -> Case:
    shapes = (tokens, width), (width,), (inner, width), (inner, width), (width, inner)
    return _Rounded(
        suite=suite,
        parameters={"work": "mlp", "sizes": f"{tokens}x{width}x{inner}"},
        kernel=partial(mlp, tokens, width, inner),
        inputs=[(bf16, shape) for shape in shapes],
        expected=_expected,
        focus=None,
        peak_mac_per_ns=peak_mac_per_ns(bf16),
        tolerance=2**-7,
    )
