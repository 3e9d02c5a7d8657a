"""One DMA move to or from every slice, by the length of its contiguous runs."""

from functools import partial
from typing import Annotated

from rngd_jit import Context, HbmTensor, Kernel, axes, device, i8, m
from rngd_jit.chip import SLICES_PER_CHIP, SLICES_PER_CLUSTER

from .case import SLICE_BYTES, Array, Case

_RUNS = (32, 256, 4096, SLICE_BYTES)


def _kernel(move: str, run: int) -> Kernel:
    S, R, W = axes(S=SLICES_PER_CHIP, R=SLICE_BYTES // run, W=run)
    Cluster, Slice = S.split(SLICES_PER_CLUSTER)
    Whole, Interleaved = m[S, R, W], m[R, S, W]
    Source = Interleaved if move == "load" else Whole

    @device(chip=1)
    def dma(ctx: Context, x: Annotated[HbmTensor, i8, Source]) -> HbmTensor:
        x_dm = x.to_dm(ctx.tdma, Cluster, Slice, m[R, W])
        if move == "copy":
            x_dm = x_dm.to_dm(ctx.tdma, m[S % 16, S / 16 % 16], m[R, W])
        return x_dm.to_hbm(ctx.tdma, Interleaved if move == "store" else Whole)

    return dma


def _expected(move: str, x: Array) -> Array:
    return x if move == "copy" else x.swapaxes(0, 1)


def _case(move: str, run: int) -> Case:
    runs = SLICE_BYTES // run
    return Case(
        suite="dma",
        parameters={"move": move, "run": run},
        kernel=partial(_kernel, move, run),
        inputs=[(i8, (runs, SLICES_PER_CHIP, run) if move == "load" else (SLICES_PER_CHIP, runs, run))],
        expected=partial(_expected, move),
        focus=move,
        nbytes=SLICES_PER_CHIP * SLICE_BYTES,
    )


def suite() -> list[Case]:
    """Loads and stores whose slices take turns in HBM, a run at a time, and a copy between slices."""
    return [*(_case(move, run) for move in ("load", "store") for run in _RUNS), _case("copy", SLICE_BYTES)]
