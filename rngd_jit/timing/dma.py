"""The cost of a transfer: a start-up, then the slowest of HBM, the engines, DM and the link between chips."""

from __future__ import annotations

from functools import lru_cache
from math import ceil, prod

from rngd_jit import chip
from rngd_jit.chip import Topology
from rngd_jit.isa.instructions import Transfer
from rngd_jit.isa.memory import Memory
from rngd_jit.timing.models import Model
from rngd_jit.timing.traffic import Engine, Port, Traffic, traffic
from rngd_jit.timing.work import Cost, in_lockstep, live_counts


def _slots(flow: Traffic, port: Port, model: Model) -> float:
    """What one request takes, in aligned ones. It may straddle two blocks, and its bytes need shifting."""
    if port.aligned:
        return 1
    return max(port.blocks_per_request, model.misaligned_slowdown * flow.request_bytes / chip.HBM_BLOCK_BYTES)


def _engine_cycles(flow: Traffic, engine: Engine, model: Model) -> float:
    slots = sum(_slots(flow, port, model) for port in flow.ports) or 1
    # Within a cluster, a copy's reads and its writes take turns on the same networks.
    turns = 1 if flow.ports or flow.crosses_clusters else 2
    return max(
        engine.requests * slots * chip.HBM_BLOCK_BYTES / model.engine_bytes_per_cycle,
        engine.busiest_network * turns * flow.request_bytes / chip.NETWORK_BYTES_PER_CYCLE,
    )


class Cluster:
    """One cluster's part in a transfer. Each public method gives the cycles that one resource needs."""

    def __init__(self, at: int, flow: Traffic, model: Model, topology: Topology) -> None:
        self.flow, self.model = flow, model
        self.own = [engine for engine in flow.engines if engine.cluster == at]
        self.requests = sum(engine.requests for engine in self.own)
        self.depth = max(engine.requests for engine in self.own)
        first = at - at % topology.clusters_per_chip
        rivals = (
            sum(engine.requests for engine in flow.engines if engine.cluster == rival)
            for rival in range(first, first + topology.clusters_per_chip)
        )
        # A chip's clusters share HBM equally for as long as both have requests left.
        self.served = sum(min(self.requests, rival) for rival in rivals)

    def dma(self) -> float:
        """A cluster waits for its busiest engine."""
        return max(_engine_cycles(self.flow, engine, self.model) for engine in self.own)

    def hbm(self) -> float:
        streaming = sum(map(self._streaming, self.flow.ports))
        repeats = self.repeats()
        # Waiting for a block stalls the engine too, so it adds to whichever is slower.
        return max(max(streaming, self.dma()) + repeats if repeats else streaming, self.partial_writes())

    def _streaming(self, port: Port) -> float:
        model = self.model
        rate = model.hbm_write_bytes_per_cycle if port.writes else model.hbm_bytes_per_cycle
        nbytes = self.served * chip.HBM_BLOCK_BYTES

        return max(
            nbytes * _slots(self.flow, port, model) / rate,
            nbytes / port.window.per_block / (port.channels * chip.CHANNEL_BYTES_PER_CYCLE),
        )

    def repeats(self) -> float:
        """Reads of one block that are in flight together are served one after another."""
        cycles = 0.0
        for port in self.flow.ports:
            if not port.writes:
                window = port.window
                chain = (window.per_block - 1) * self.model.same_block_cycles
                copies = (window.requests - window.addresses) * self.model.replica_cycles
                cycles += (chain + copies) * self.depth / window.depth
        return cycles

    def partial_writes(self) -> float:
        """Unless runs are whole blocks, every request reads its block, changes it and writes it back."""
        model = self.model
        port = next((port for port in self.flow.ports if port.writes and not port.aligned), None)
        if not port:
            return 0
        window = port.window
        round_trip = (
            model.modify_cycles
            + (window.requests - 1) * model.modify_queue_cycles
            + (window.per_block - 1) * model.same_block_cycles
        )
        in_turn = window.per_block * round_trip * self.depth / window.depth
        # Too few blocks to reach every channel are paid for above. Many that crowd into a few are not.
        crowding = max(1, min(window.blocks, chip.HBM_CHANNELS) / port.channels)
        return max(in_turn, (self.served - 1) * crowding * model.modify_channel_cycles / chip.HBM_CHANNELS)

    def link(self, share: float) -> float:
        return self.served * self.flow.request_bytes * share / chip.PCIE_BYTES_PER_CYCLE

    def start(self, command: int) -> float:
        """A ragged engine needs a second command, and HBM opens a row for each of the first requests."""
        model = self.model
        commands = 2 if any(engine.ragged for engine in self.own) else 1
        rows = min(self.depth, chip.HBM_CHANNELS) if self.flow.ports else 0
        fan_out = model.fan_out_cycles if len(self.flow.engines) > 1 else 0
        return commands * command + fan_out + rows * model.open_row_cycles


def _command_cycles(transfer: Transfer, model: Model) -> int:
    if transfer.source.buffer.memory is Memory.HBM:
        return model.load_cycles
    return model.store_cycles if transfer.target.buffer.memory is Memory.HBM else model.copy_cycles


def _supply(flow: Traffic, sources: int, model: Model) -> float:
    """In a copy from DM to DM, the source's slices have to read out every copy that is made."""
    nbytes = sum(engine.requests for engine in flow.engines) * flow.request_bytes
    networks = len(live_counts(sources, chip.SLICES_PER_NETWORK))
    return nbytes / min(
        sources.bit_count() * model.slice_bytes_per_cycle, networks * chip.NETWORK_BYTES_PER_CYCLE
    )


@lru_cache(maxsize=4096)
def _cycles(
    flow: Traffic, command: int, sources: int, linked: float, model: Model, topology: Topology
) -> tuple[dict[int, int], dict[str, int]]:
    """Each cluster's cycles, and each resource's bound."""
    clusters: dict[int, int] = {}
    bounds: dict[str, int] = {}
    for at in dict.fromkeys(engine.cluster for engine in flow.engines):
        part = Cluster(at, flow, model, topology)
        needs = {"hbm": part.hbm()} if flow.ports else {"dm": _supply(flow, sources, model)}
        needs["dma"] = part.dma()
        if linked:
            needs["pcie"] = part.link(linked)
        clusters[at] = round(part.start(command)) + ceil(max(needs.values()))
        bounds = {name: max(ceil(cycles), bounds.get(name, 0)) for name, cycles in needs.items()}
    return clusters, bounds


def _parallel_copy_cost(transfer: Transfer, model: Model, topology: Topology) -> Cost:
    """Sub copies within every slice at once, a word a cycle."""
    loops = transfer.nest.loops
    runs = prod(loop.trips for loop in loops[: len(loops) - transfer.run_loops] if loop.level)
    words = runs * ceil(transfer.source.dtype.nbytes(transfer.run) / chip.DM_WORD_BYTES)
    return Cost(
        queues=(transfer.queue,),
        clusters=in_lockstep(model.pass_cycles + model.commit_cycles + words, transfer.slices, topology),
        bounds={"fetch": words, "commit": words},
    )


def transfer_cost(transfer: Transfer, model: Model, topology: Topology) -> Cost:
    if transfer.queue != "dma":
        return _parallel_copy_cost(transfer, model, topology)
    flow, command = traffic(transfer, topology), _command_cycles(transfer, model)
    sources = 0 if flow.ports else transfer.source.units
    busy, bounds = _cycles(flow, command, sources, 1 if transfer.pcie else flow.off_chip, model, topology)
    # A cluster that only supplies the data, or an index, takes part without issuing requests.
    clusters = in_lockstep(command, transfer.slices, topology) | busy
    index = model.index_cycles if transfer.index else 0
    return Cost(
        queues=("dma",),
        clusters={at: cycles + index for at, cycles in sorted(clusters.items())},
        bounds=dict(bounds),
        joint=flow.crosses_clusters or flow.off_chip > 0,
        hidden=model.queued_dma_cycles,
    )
