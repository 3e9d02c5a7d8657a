"""The cost of a transfer. Each engine runs its commands one after another, and a cluster waits for the last.

A command takes a start-up, and then the slowest of HBM, the engine, DM and the link between chips.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from functools import lru_cache, reduce
from math import ceil, log2, prod
from operator import or_
from typing import NamedTuple

from rngd_jit import chip
from rngd_jit.chip import Topology
from rngd_jit.isa.instructions import Transfer
from rngd_jit.isa.memory import Memory
from rngd_jit.timing.commands import Command
from rngd_jit.timing.models import Model
from rngd_jit.timing.traffic import Port, Traffic, traffic
from rngd_jit.timing.work import Cost, in_lockstep, live_counts

_BLOCK = chip.HBM_BLOCK_BYTES
_FREE_COPIES, _MOST_COPIES = 16, 128
"""A load is slowed only by more copies than the first, and no further by more than the second."""
_WRITES_PER_BLOCK = 2
"""How many read-modify-writes of one block overlap."""


def bank_wait(fixed_groups: int, fixed_banks: int, model: Model) -> float:
    """For each access, by how many of the address bits that pick a bank group and a bank never change."""
    return fixed_groups * model.bank_group_cycles + fixed_banks * model.open_row_cycles


def shared_wait(per_block: float, repeated: float, model: Model) -> float:
    """For each access, by the places in flight in each block, and the share that follow one another."""
    wait = log2(max(1, per_block / 2)) * model.shared_block_cycles
    return wait + log2(per_block) * repeated**2 * model.same_block_cycles


def replica_wait(copies: int, model: Model) -> float:
    """For each access of a load that gives so many slices the same bytes."""
    return log2(min(max(copies, _FREE_COPIES), _MOST_COPIES) / _FREE_COPIES) * model.replica_cycles


class _Turn(NamedTuple):
    """One command, with those that its chip's other engines run at the same time."""

    own: Command
    together: list[Command]
    flow: Traffic
    model: Model

    def fan_out(self) -> int:
        engines = len(self.together)
        return 0 if engines == 1 else self.model.pair_cycles if engines == 2 else self.model.fan_out_cycles

    def bounds(self, linked: float) -> dict[str, float]:
        """The cycles that each resource needs."""
        engine = self._engine()
        found = {"hbm": self._hbm(engine), "dma": engine} if self.flow.ports else {"dma": engine}
        if linked:
            nbytes = self._served() * self.own.packet_bytes / self.own.requests_per_packet
            found["pcie"] = nbytes * linked / chip.PCIE_BYTES_PER_CYCLE
        return found

    def _served(self) -> int:
        """The requests that the chip serves until this command ends. Engines share HBM equally."""
        return sum(min(self.own.requests, other.requests) for other in self.together)

    def _accesses(self, port: Port) -> float:
        """A packet takes one for each block that it touches."""
        own = self.own
        straddled = port.blocks(own.packet_bytes) - own.requests_per_packet
        return own.requests + own.packets * straddled * self.model.misaligned_slowdown

    def _engine(self) -> float:
        own, model = self.own, self.model
        nbytes = own.packets * own.packet_bytes
        if not self.flow.ports:
            # Within a cluster, a copy's reads and its writes take turns on the same networks.
            turns = 1 if self.flow.crosses_clusters else 2
            networks = turns * nbytes / own.networks / chip.NETWORK_BYTES_PER_CYCLE
            return max(own.requests * model.copy_request_cycles, networks)
        streaming = sum(map(self._accesses, self.flow.ports)) * _BLOCK / model.engine_bytes_per_cycle
        networks = nbytes / own.networks / chip.NETWORK_BYTES_PER_CYCLE if own.networks else 0
        return max(streaming, networks, nbytes / _BLOCK * model.lone_slice_cycles if own.slices == 1 else 0)

    def _hbm(self, engine: float) -> float:
        ports = self.flow.ports
        streaming = sum(map(self._streaming, ports))
        # A copy alternates between two streams, which hide each other's waits.
        if len(ports) == 1 and (waits := self._accesses(ports[0]) * self._wait(ports[0])):
            alone = self._accesses(ports[0]) * _BLOCK / self.model.engine_bytes_per_cycle
            streaming = max(max(streaming, alone) + waits, min(streaming + waits, engine))
        partial = (port for port in ports if port.writes and not port.is_whole(self.own.packet_bytes))
        return max([streaming, *map(self._modifying, partial)])

    def _streaming(self, port: Port) -> float:
        rate = self.model.hbm_write_bytes_per_cycle if port.writes else self.model.hbm_bytes_per_cycle
        nbytes = self._accesses(port) * self._served() / self.own.requests * _BLOCK
        queued = nbytes / port.channels - chip.CHANNEL_QUEUE_REQUESTS * _BLOCK
        return max(nbytes / rate, queued / chip.CHANNEL_BYTES_PER_CYCLE)

    def _wait(self, port: Port) -> float:
        """For each access: for a bank that has no others to take turns with, and for a block that is busy."""
        model = self.model
        banks = bank_wait(port.fixed_groups, port.fixed_banks, model)
        shared = shared_wait(port.per_block, port.repeated, model)
        return banks + shared + replica_wait(port.chip_copies, model)

    def _modifying(self, port: Port) -> float:
        """Unless packets are whole blocks, each request reads its block, changes it and writes it back.

        The chip does these for one engine at a time. Each engine also waits for one round trip, or for many
        where it has few blocks to itself.
        """
        own, model, engines = self.own, self.model, len(self.together)
        waiting: float = model.modify_cycles
        if crowd := port.crowd:
            round_trip = model.modify_cycles + crowd.packets * model.modify_queue_cycles
            waiting = max(waiting, own.requests * round_trip / max(1, _WRITES_PER_BLOCK * crowd.blocks))
        waiting /= own.requests_per_packet
        return engines * (own.requests * model.modify_channel_cycles / chip.HBM_CHANNELS + waiting)


def _supply(flow: Traffic, sources: int, model: Model) -> float:
    """In a copy from DM to DM, the source's slices have to read out every copy that is made."""
    nbytes = sum(command.packets * command.packet_bytes for command in flow.commands)
    networks = len(live_counts(sources, chip.SLICES_PER_NETWORK))
    return nbytes / min(
        sources.bit_count() * model.slice_bytes_per_cycle, networks * chip.NETWORK_BYTES_PER_CYCLE
    )


@lru_cache(maxsize=4096)
def _cycles(
    flow: Traffic, start: int, sources: int, linked: float, model: Model, topology: Topology
) -> tuple[dict[int, int], dict[str, int]]:
    """Each cluster's cycles, and each resource's bound."""
    turns: defaultdict[tuple[int, int], list[Command]] = defaultdict(list)
    for command in flow.commands:
        turns[command.engine // topology.pes, command.turn].append(command)
    supply = {"dm": _supply(flow, sources, model)} if sources else {}
    ends: Counter[int] = Counter()
    needs: defaultdict[str, Counter[int]] = defaultdict(Counter)
    for together in turns.values():
        for command in together:
            turn = _Turn(command, together, flow, model)
            bounds = supply | turn.bounds(linked)
            ends[command.engine] += start + turn.fan_out() + ceil(max(bounds.values()))
            for name, cycles in bounds.items():
                needs[name][command.engine] += ceil(cycles)
    clusters: dict[int, int] = {}
    for engine, end in ends.items():
        at = engine * chip.SLICES_PER_PE // topology.slices_per_cluster
        clusters[at] = max(end, clusters.get(at, 0))
    return clusters, {name: max(cycles.values()) for name, cycles in needs.items()}


def _start_cycles(transfer: Transfer, model: Model) -> int:
    from_hbm, to_hbm = (view.buffer.memory is Memory.HBM for view in (transfer.source, transfer.target))
    if from_hbm:
        return model.hbm_copy_cycles if to_hbm else model.load_cycles
    return model.store_cycles if to_hbm else model.copy_cycles


def _parallel_copy_cost(transfer: Transfer, model: Model, topology: Topology) -> Cost:
    """Sub copies within every slice at once, a word a cycle."""
    loops = transfer.nest.loops
    runs = prod(loop.trips for loop in loops[: len(loops) - transfer.run_loops] if loop.level)
    words = runs * ceil(transfer.source.dtype.nbytes(transfer.run) / chip.DM_WORD_BYTES)
    cycles = model.pass_cycles + model.commit_cycles + model.parallel_copy_cycles + words
    return Cost(
        queues=(transfer.queue,),
        clusters=in_lockstep(cycles, transfer.slices, topology),
        bounds={"fetch": words, "commit": words},
    )


def transfer_cost(transfer: Transfer, model: Model, topology: Topology) -> Cost:
    if transfer.queue != "dma":
        return _parallel_copy_cost(transfer, model, topology)
    flow, start = traffic(transfer, topology), _start_cycles(transfer, model)
    sources = 0 if flow.ports else reduce(or_, (piece.source.units for piece in transfer.pieces()))
    busy, bounds = _cycles(flow, start, sources, 1 if transfer.pcie else flow.off_chip, model, topology)
    # A cluster that only supplies the data, or an index, takes part without issuing requests.
    clusters = in_lockstep(start, transfer.slices, topology) | busy
    index = model.index_cycles if transfer.index else 0
    return Cost(
        queues=("dma",),
        clusters={at: cycles + index for at, cycles in sorted(clusters.items())},
        bounds=dict(bounds),
        joint=flow.crosses_clusters or flow.off_chip > 0,
        hidden=model.queued_dma_cycles,
    )
