"""Encodes DMA and the parallel copies. Each slice does its own share of the move."""

from __future__ import annotations

from collections.abc import Callable

from rngd_jit.chip import HBM_BLOCK_BYTES
from rngd_jit.isa.instructions import Transfer
from rngd_jit.isa.memory import Memory, View
from rngd_jit.machine.encoder import Encoder, Grid
from rngd_jit.machine.places import Stored
from rngd_jit.mapping import Bound, Nest


def encode_transfer(encoder: Encoder, transfer: Transfer, locate: Callable[[View], Stored]) -> None:
    def remote(view: View) -> Stored:
        return locate(view)._replace(unit=view.pitch)

    near, far = (
        (transfer.source, transfer.target) if transfer.source_drives else (transfer.target, transfer.source)
    )
    nest, grid = transfer.nest, None
    if near.buffer.memory is Memory.HBM:
        nest, grid = _shared_out(nest, encoder.slices)
    index = (transfer.index, remote(transfer.index.view)) if transfer.index else None
    encoder.move(nest, remote(near), remote(far), not transfer.source_drives, index, grid)


def _shared_out(nest: Nest, slices: int) -> tuple[Nest, Grid]:
    """No slice takes part in a move within HBM, so deal its outermost loop out to them, for the threads."""
    loops, bounds = nest.merged()
    at = next((at for at, loop in enumerate(loops) if loop.level), None)
    if at is not None:
        loop = loops[at]
        # Shares of whole blocks keep two threads off the same byte of 4-bit elements.
        grain = 1 if loop.step % 2 == 0 and loop.stride % 2 == 0 else HBM_BLOCK_BYTES
        most = slices // nest.within(0).size
        shares = next((n for n in range(min(most, 16), 1, -1) if loop.trips % (n * grain) == 0), 1)
        each = loop.trips // shares
        dealt = loop._replace(trips=shares, step=loop.step * each, strides=(loop.stride * each,), level=0)
        loops = (*loops[:at], dealt, loop._replace(trips=each), *loops[at + 1 :])
        bounds = tuple(
            Bound((*b.weights[:at], b.weights[at] * each, *b.weights[at:]), b.limit) for b in bounds
        )
    grid, step = [], 1
    for trips in (loop.trips for loop in loops if loop.level == 0):
        grid.append((trips, step))
        step *= trips
    return Nest(loops, bounds), Grid(tuple(grid), 0)
