"""Unrolls a placed program for one launch, so that the engines see only straight code."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Mapping

from rngd_jit.errors import CapacityError
from rngd_jit.isa.control import blocks
from rngd_jit.isa.index import Scalar
from rngd_jit.isa.program import Program
from rngd_jit.isa.rounds import Rounds
from rngd_jit.isa.trace import Trace
from rngd_jit.isa.unrolling import Unrolled

MAX_INSTRUCTIONS = 1 << 19
"""That one launch executes. Each is encoded, at some kilobytes."""
MAX_PROBE_BYTES = 8 << 30
"""Each time that a probe is reached, it keeps its whole buffer in every slice."""


def _check_probes(trace: Trace, lasts: list[int], times: list[int]) -> None:
    """Each block ends at its place in `lasts`, and runs so many `times`."""
    kept = (times[bisect_left(lasts, each.position)] * each.view.buffer.nbytes for each in trace.probes)
    if (nbytes := sum(kept) * trace.topology.slices) > MAX_PROBE_BYTES:
        raise CapacityError(
            f"the probes of this launch keep {nbytes:,} B, and the limit is {MAX_PROBE_BYTES:,} B; put a "
            "probe in a long loop under ctx.when, so that only some rounds reach it",
            trace.probes[-1].view.buffer.location,
        )


def straightened(program: Program, scalars: Mapping[str, int]) -> Program:
    """Each round's buffers are new ones at the body's addresses, so they start with poison every time."""
    found = blocks(program.instructions)
    everywhere = Rounds(scalars, if_unknown=False)
    times = [everywhere.within(block.scope).count for block in found]
    _check_probes(program.trace, [block.last for block in found], times)
    if len(found) == 1 and not scalars:
        return program
    count = sum(each * (block.last - block.first) for each, block in zip(times, found, strict=True))
    if count > MAX_INSTRUCTIONS:
        raise CapacityError(
            f"this launch executes {count:,} instructions, and the limit for emulating one is "
            f"{MAX_INSTRUCTIONS:,}; work on larger tiles (estimate() has no such limit)",
            program.instructions[-1].location,
        )
    unrolled = Unrolled(
        program.trace, program.instructions, {Scalar(name): value for name, value in scalars.items()}
    )
    trace, placed = unrolled.whole(), program.addresses
    addresses = placed | {new: placed[old] for new, old in unrolled.originals.items() if old in placed}
    return Program(trace, tuple(unrolled.instructions), addresses, ((),) * len(unrolled.instructions))
