"""The library's `topk`, as it samples from a vocabulary and as it routes tokens to experts."""

from functools import partial

import numpy as np

from rngd_jit import DType, bf16, f32
from rngd_kernels import topk

from .case import Array, Case


def _largest(k: int, x: Array) -> Array:
    return np.sort(x.astype(np.float32))[:, : -k - 1 : -1].astype(x.dtype)


def topk_case(rows: int, cols: int, k: int, dtype: DType = f32) -> Case:
    return Case(
        suite="topk",
        parameters={"type": dtype.name, "R": rows, "C": cols, "K": k},
        kernel=partial(topk, rows, cols, k, dtype=dtype),
        inputs=[(dtype, (rows, cols))],
        expected=partial(_largest, k),
        focus=None,
        nbytes=dtype.nbytes(rows * cols),
    )


def suite() -> list[Case]:
    """Each is judged by the bytes of its input."""
    return [
        *(topk_case(4096, 256, 8, dtype) for dtype in (f32, bf16)),
        *(topk_case(rows, 150000, k) for rows, k in ((1, 1), (1, 50), (16, 50))),
        topk_case(16, 50257, 40),
    ]
