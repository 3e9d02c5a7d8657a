"""Why an instruction is slower than it could be, and what to change."""

from __future__ import annotations

from rngd_jit import chip
from rngd_jit.isa.instructions import Instruction, Pass
from rngd_jit.isa.stages import Collect, Contract
from rngd_jit.timing.work import Cost, slowest

_WIDE_PACKET_BYTES = 2 * chip.FLIT_BYTES

SHORT_READS = (
    "Fetch needs several reads to fill a flit. Make the packet a run of 32 B that is contiguous in DM."
)
NO_REUSE = (
    "Fetch supplies 32 B a cycle and the lanes can take 64, so using each packet once stops at half of "
    "peak. A time broadcast would lift it: reuse each 64 B packet against two or more TRF rows, innermost "
    "in contract_outer's time."
)
NARROW_PACKETS = "32 B packets leave half of the multipliers idle. Give contract_outer 64 B packets."
SHORT_SUMS = (
    "Results cannot leave the accumulators as fast as they are made. Sum over more steps for each output."
)


def advice(instruction: Instruction, cost: Cost) -> str | None:
    """The change that would lift an instruction's limit, if one is known."""
    if not isinstance(instruction, Pass):
        return None
    contract, collect = instruction.stage(Contract), instruction.stage(Collect)
    if not contract or not collect:
        return None
    limit, flits = slowest(cost.bounds), collect.time.size
    packet_bytes = contract.weights.dtype.nbytes(contract.outer_packet.size)
    if limit == "fetch" and cost.bounds["fetch"] > flits:
        return SHORT_READS
    if limit == "fetch" and contract.outer_time.size * packet_bytes <= flits * chip.FLIT_BYTES:
        return NO_REUSE
    if limit == "mac" and packet_bytes < _WIDE_PACKET_BYTES:
        return NARROW_PACKETS
    if limit == "commit" and contract.time.size >= cost.bounds["mac"] / 2:
        return SHORT_SUMS
    return None
