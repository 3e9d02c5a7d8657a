"""Why an instruction is slower than it could be, and what to change."""

from __future__ import annotations

from collections.abc import Iterator

from rngd_jit import chip
from rngd_jit.chip import Topology
from rngd_jit.isa.instructions import Instruction, Pass, Transfer
from rngd_jit.isa.stages import Collect, Contract, Fetch, Switch, Write
from rngd_jit.timing.tensor_unit import starves_dma
from rngd_jit.timing.traffic import Port, traffic
from rngd_jit.timing.work import Cost, slowest

_WIDE_PACKET_BYTES = 2 * chip.FLIT_BYTES
_WORTH_SAYING = 0.25
"""Of an instruction's cycles. A smaller bound hides behind the start-up, which no mapping changes."""
_MANY_COPIES = 8
"""From here on, waiting for the shared blocks costs a load a third more."""

SHORT_READS = (
    "Fetch needs several reads to fill a flit. Make the packet a run of 32 B that is contiguous in DM."
)
SHORT_WRITES = (
    "Commit needs several writes for each flit. End the target's mapping with the packet's digits, so that "
    "a packet lands in one piece."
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
SAME_BANK = (
    f"{chip.BANK_STARVATION_ACCESSES} or more accesses in a row go to the same DM bank, so no DMA may run "
    f"beside this pass. Pad the rows so that the innermost stride is no multiple of "
    f"{chip.DM_BANKS * chip.DM_WORD_BYTES} B."
)
USE_THE_SWITCH = "Move one copy and broadcast it with the switch, which passes 32 B a cycle round each ring."
IDLE_CLUSTER = (
    "A cluster is idle for the whole kernel. Split an axis over Cluster to put its slices and DMA engines "
    "to work."
)


def _contraction(contract: Contract, flits: int, cost: Cost) -> Iterator[str]:
    limit = slowest(cost.bounds)
    packet_bytes = contract.weights.dtype.nbytes(contract.outer_packet.size)
    if limit == "fetch" and contract.outer_time.size * packet_bytes <= flits * chip.FLIT_BYTES:
        yield NO_REUSE
    elif limit == "mac" and packet_bytes < _WIDE_PACKET_BYTES:
        yield NARROW_PACKETS
    elif limit == "commit" and contract.time.size >= cost.bounds["mac"] / 2:
        yield SHORT_SUMS


def _pass(instruction: Pass, cost: Cost, matters: bool) -> Iterator[str]:
    limit = slowest(cost.bounds)
    fetch, collect, write = instruction.stage(Fetch), instruction.stage(Collect), instruction.stage(Write)
    if not fetch or not collect or not write:
        return
    tunable = matters and instruction.queue == "main"  # Sub moves a word at a time whatever the mapping
    if limit == "fetch" and cost.bounds["fetch"] > collect.time.size and not instruction.stage(Switch):
        if tunable:
            yield SHORT_READS
    elif limit == "commit" and write.access < write.packet.size and instruction.kind == "pass":
        if tunable:
            yield SHORT_WRITES
    elif contract := instruction.stage(Contract):
        yield from _contraction(contract, collect.time.size, cost)
    if starves_dma(instruction):
        yield SAME_BANK


def _port(port: Port, run: int) -> Iterator[str]:
    block, copies = chip.HBM_BLOCK_BYTES, port.copies
    if port.writes and not port.is_whole(run):
        yield (
            f"Runs of {run:,} B make partial {block} B writes: HBM reads, changes and rewrites a block for "
            f"each, and those to one block take turns. Store runs that start and end on multiples of {block} "
            "B: collect the results in fewer slices with the switch, or pad the rows on both sides."
        )
    elif copies >= _MANY_COPIES:
        yield f"DMA replicates: it reads the same bytes {copies} times in each cluster. {USE_THE_SWITCH}"
    elif run < block:
        yield (
            f"A short run: each request could carry {block} B and carries {run}. Keep the same digits "
            f"innermost in the source and the target, {block} B or more of them."
        )
    elif not port.is_whole(run):
        yield (
            f"Runs of {run:,} B straddle HBM's {block} B blocks. Pad the rows, and start tiles, at multiples "
            f"of {block} B."
        )
    elif port.channels <= chip.HBM_CHANNELS // 2 and port.span > chip.HBM_CHANNELS * block:
        yield (
            f"The addresses reach only {port.channels} of HBM's {chip.HBM_CHANNELS} channels. Move runs of "
            f"{2 * block} B or more."
        )


def _transfer(transfer: Transfer, cost: Cost, topology: Topology) -> Iterator[str]:
    flow, run = traffic(transfer, topology), transfer.source.dtype.nbytes(transfer.run)
    for port in flow.ports:
        yield from _port(port, run)
    if not flow.ports:
        copies = transfer.target.units.bit_count() // transfer.source.units.bit_count()
        replicates = any(loop.stride == 0 for loop in transfer.nest.loops)
        if replicates and copies > 1 and slowest(cost.bounds) == "dm":
            yield f"DMA replicates: each source slice is read out for {copies} others. {USE_THE_SWITCH}"
        elif run < chip.HBM_BLOCK_BYTES and slowest(cost.bounds) == "dma":
            yield f"A short run: each request carries only {run} B. Within a slice, a pass reorders faster."


def advice(instruction: Instruction, cost: Cost, topology: Topology, idle_cluster: bool) -> str | None:
    """The changes that would speed an instruction up, if any are known."""
    matters = max(cost.bounds.values()) >= _WORTH_SAYING * cost.cycles
    notes: list[str] = []
    if isinstance(instruction, Pass):
        notes += _pass(instruction, cost, matters)
    elif isinstance(instruction, Transfer) and instruction.queue == "dma" and matters:
        notes += _transfer(instruction, cost, topology)
    if idle_cluster and matters and instruction.slices:
        notes.append(IDLE_CLUSTER)
    return " ".join(dict.fromkeys(notes)) or None
