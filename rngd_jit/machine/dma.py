"""Encodes DMA and the parallel copies. Each slice does its own share of the move."""

from __future__ import annotations

from collections.abc import Callable

from rngd_jit.chip import HBM_BLOCK_BYTES
from rngd_jit.isa.instructions import Transfer
from rngd_jit.isa.memory import Memory, View
from rngd_jit.machine.encoder import Encoder, Grid, grid_of
from rngd_jit.machine.places import Stored
from rngd_jit.mapping import Bound, Nest


def encode_transfer(encoder: Encoder, transfer: Transfer, locate: Callable[[View], Stored]) -> None:
    for piece in transfer.pieces():
        _encode_piece(encoder, piece, locate)


def _encode_piece(encoder: Encoder, transfer: Transfer, locate: Callable[[View], Stored]) -> None:
    def remote(view: View) -> Stored:
        return locate(view)._replace(unit=view.pitch)

    near, far = (
        (transfer.source, transfer.target) if transfer.source_drives else (transfer.target, transfer.source)
    )
    nest, grid = transfer.nest, None
    if near.buffer.memory is Memory.HBM:
        nest, grid = _shared_out(nest, encoder.slices)
    index = (transfer.index, remote(transfer.index.view)) if transfer.index else None
    if prefix := transfer.prefix:
        # A card may read on past the prefix, so every entry is tried, by a move of one cell to nowhere.
        entries = nest.select([at for at, loop in enumerate(nest.loops) if not loop.level or loop.strides[1]])
        tried = entries._replace(loops=tuple(loop._replace(step=0) for loop in entries.loops))
        nowhere = Stored(encoder.scratch(8), remote(near).bits, (), 0, ())
        encoder.move(tried, nowhere, remote(far), True, index, grid_of(nest, remote(near)))
        nest = nest._replace(bounds=(*nest.bounds, prefix))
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
