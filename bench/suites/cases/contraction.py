"""One contraction pass in every slice, over type, K, rows, packet, lanes and reuse."""

from functools import partial
from typing import Annotated

import attrs
import numpy as np

from rngd_jit import (
    Context,
    DType,
    HbmTensor,
    Kernel,
    LaneMode,
    axes,
    bf16,
    device,
    f8e4m3,
    f8e5m2,
    i4,
    i8,
    m,
)
from rngd_jit.chip import FLIT_BYTES, LANES, SLICES_PER_CHIP, SLICES_PER_CLUSTER

from .case import Array, Case, peak_mac_per_ns


@attrs.frozen
class Shape:
    dtype: DType = i8
    k: int = 256
    rows: int = 256
    packet: int = 64
    lanes: int = LANES
    reuse: int = 1


def _kernel(shape: Shape) -> Kernel:
    S, M, T, N, K = axes(S=SLICES_PER_CHIP, M=shape.rows, T=shape.reuse, N=shape.lanes, K=shape.k)
    Cluster, Slice = S.split(SLICES_PER_CLUSTER)
    dtype = shape.dtype
    flit, packet = dtype.elements(FLIT_BYTES), dtype.elements(shape.packet)

    @device(chip=1)
    def contract(
        ctx: Context,
        x: Annotated[HbmTensor, dtype, m[S, M, K]],
        w: Annotated[HbmTensor, dtype, m[S, T, N, K]],
    ) -> HbmTensor:
        weights = ctx.sub.begin(w.to_dm(ctx.tdma, Cluster, Slice, m[T, N, K]))
        w_trf = weights.fetch(m[N, T, K / flit], K % flit).collect().to_trf(N, m[T, K])
        rows = ctx.main.begin(x.to_dm(ctx.tdma, Cluster, Slice, m[M, K])).fetch(m[M, K / flit], K % flit)
        products = rows.collect().contract_outer(w_trf, m[M, K / packet, T], K % packet)
        sums = products.contract_packet(m[1]).contract_time(m[M, T]).contract_lane(LaneMode.Interleaved)
        return sums.commit_trim().commit().to_hbm(ctx.tdma, m[S, M, T, N])

    return contract


def _expected(x: Array, w: Array) -> Array:
    # Up to K = 1,024, sums of int8 products are exact in float32.
    flat = w.reshape(SLICES_PER_CHIP, -1, w.shape[-1]).astype(np.float32)
    sums = [rows.astype(np.float32) @ weights.T for rows, weights in zip(x, flat, strict=True)]
    return np.reshape(sums, (*x.shape[:2], *w.shape[1:3]))


def contraction_case(shape: Shape) -> Case:
    dtype, k, rows, packet, lanes, reuse = attrs.astuple(shape, recurse=False)
    return Case(
        suite="contraction",
        parameters={
            "type": dtype.name,
            "K": k,
            "rows": rows,
            "packet": packet,
            "lanes": lanes,
            "reuse": reuse,
        },
        kernel=partial(_kernel, shape),
        inputs=[(dtype, (SLICES_PER_CHIP, rows, k)), (dtype, (SLICES_PER_CHIP, reuse, lanes, k))],
        expected=_expected,
        peak_mac_per_ns=peak_mac_per_ns(dtype),
    )


def suite() -> list[Case]:
    """Every type without reuse and with; then, in i8, each other setting in turn."""
    shapes = [
        *(Shape(dtype, reuse=reuse) for dtype in (i4, i8, f8e4m3, f8e5m2, bf16) for reuse in (1, 4)),
        *(Shape(k=k) for k in (64, 1024)),
        *(Shape(rows=rows) for rows in (16, 1024)),
        *(Shape(packet=32, reuse=reuse) for reuse in (1, 4)),
        *(Shape(lanes=lanes) for lanes in (1, 2, 4)),
        *(Shape(reuse=reuse) for reuse in (2, 8)),
    ]
    return [contraction_case(shape) for shape in shapes]
