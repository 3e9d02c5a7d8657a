"""Every calibration constant, with its unit and its source. The two models share all their mechanisms.

The constants are our fits to figures that RNGD's users published:

    A   github.com/20262777/furiosa-opt, rngd-kernels/results (SDK 0.5.1)
    B   github.com/SOTA-PNU/RNGD-proj (SDK 0.4)
    C   github.com/knowin-kyeong/furiosa-opt-gemma4-12B, RESULTS.md and RULES.md (SDK 0.6.0)
    D   github.com/jihwan38/moa-workspace (SDK 0.8.1)
    E   github.com/Bocchii19/MOA2026 (SDK 0.8.1)
    F1  forums.furiosa.ai, thread 469 (SDK 0.8.1)
    F3  forums.furiosa.ai, a thread on INT8 contraction stopping at half of peak (SDK 0.9.0)
"""

from __future__ import annotations

import attrs

from rngd_jit.errors import ArgumentError


@attrs.frozen(kw_only=True, cache_hash=True)
class Model:
    """A set of constants. A cycle is 1 ns."""

    name: str
    predicts: str

    launch_cycles: int
    """From the launch to the first instruction."""
    final_sync_cycles: int
    reload_sync_cycles: int
    """The wait before any cluster may read HBM that the same kernel stored."""

    round_cycles: int = 10
    """The control of each round of a rolled loop. E: a schedule's `Core` steps take 6 or 10."""
    branch_cycles: int = 6
    """To test a guard, whether or not its body runs."""

    pass_cycles: int
    """What any pass takes beyond its slowest stage. Each engine that it uses adds its own latency."""
    contraction_cycles: int
    vector_cycles: int
    commit_cycles: int
    full_ring_cycles: int
    """Added to a switch whose ring is a whole cluster."""
    reduce_cycles_per_hop: int
    lookup_bytes_per_cycle: float
    drain_cycles_per_flit: float
    """How fast a contraction's results get from its accumulators to their target."""

    table_load_cycles: int
    """DMA brings a lookup's table to DM, and then Sub stores it in the fetch adapter."""
    table_store_cycles: int
    bitmap_cycles: int
    """A custom switch configuration's routes are loaded, which holds DMA and Sub."""

    load_cycles: int
    """The start-up of a load on one engine; likewise the next two."""
    store_cycles: int
    copy_cycles: int
    fan_out_cycles: int
    """Added when a command is split over several engines."""
    index_cycles: int
    """Added to a gather or scatter, which reads its index first."""
    open_row_cycles: float
    """Added to each of an engine's first requests, one for each channel."""
    engine_bytes_per_cycle: float
    """Of one DMA engine, in whole requests."""
    hbm_bytes_per_cycle: float
    """Read by one chip, in whole blocks."""
    hbm_write_bytes_per_cycle: float
    slice_bytes_per_cycle: float
    """What one slice can supply to a copy."""
    misaligned_slowdown: float
    """For the bytes of runs that are not whole blocks."""
    same_block_cycles: float
    """Between two requests for one block that are in flight together."""
    replica_cycles: float
    """Added for each request that repeats another's bytes."""
    modify_cycles: int
    """The round trip of one read-modify-write."""
    modify_queue_cycles: float
    """Added to that round trip for each other request in flight."""
    modify_channel_cycles: int
    """How long a read-modify-write holds its channel."""

    queued_dma_cycles: int
    """The part of a start-up that hides behind the transfer before it."""
    dma_slowdown: float
    """The cycles that a transfer loses for each one that it runs beside a contraction."""
    sub_delay_cycles: int
    """Added to a pass on Sub that runs wholly beside a transfer."""


COMPILER = Model(
    name="compiler",
    predicts="the vendor compiler's schedule",
    launch_cycles=1003,  # A, F1: where every schedule's first DMA starts
    final_sync_cycles=600,  # A, F1
    reload_sync_cycles=1600,  # C: a sync of 600, then 1,000 more
    pass_cycles=263,  # A: stores to the register files take 265 for 16 B and 775 for 4 KiB
    contraction_cycles=1,  # A: 393 for 128 flits, 777 for 512
    vector_cycles=17,  # A: 283 for 2 steps
    commit_cycles=1,  # dumped schedules: a bare fetch and commit takes 272 for 8 flits, 280 for 16
    full_ring_cycles=512,  # dumped schedules: 4,871 for 16 flits round a ring of 256
    reduce_cycles_per_hop=9,  # A: 2,582 over 256 slices
    lookup_bytes_per_cycle=6.4,  # dumped schedules: 9,263 for 57,600 B
    drain_cycles_per_flit=1,  # the vendor's book: the lane folder emits a flit a cycle
    table_load_cycles=838,  # dumped schedules
    table_store_cycles=1293,  # dumped schedules
    bitmap_cycles=719,  # dumped schedules
    load_cycles=441,  # B: 447 for 32 B into one slice
    store_cycles=331,  # E: 343 for 1 KiB; F1: 2 MiB takes 110 less to store than to load
    copy_cycles=331,  # E: 446 for 7,680 B from DM to DM
    fan_out_cycles=108,  # E: 1 KiB an engine takes 343 to store on one engine and 451 on eight
    index_cycles=486,  # E: 934 to gather one row of 512 B
    open_row_cycles=1.3,  # E: loads of 4 and 16 KiB take 3 cycles a request, and long ones 1.67
    engine_bytes_per_cycle=153.75,  # A, F1: one cluster loads 1 MiB in the time that two load 2 MiB
    hbm_bytes_per_cycle=1230,  # E: the slope of the aligned loads from 7.5 MiB to 28 MiB
    hbm_write_bytes_per_cycle=1230,  # F1
    slice_bytes_per_cycle=36.4,  # C: 54,432 for 7,680 B from one slice to 256
    misaligned_slowdown=1.5,  # A, B, E: runs of 480 to 2,000 B; the vendor's book allows up to 2
    same_block_cycles=1.82,  # A, C: the same 4,096 or 7,680 B into every slice
    replica_cycles=0.094,  # A: 3,020 and 3,118 when 16 slices want each block
    modify_cycles=174,  # A: 506 to store 2 B
    modify_queue_cycles=1.29,  # A: 9,132 and 93,634 for 256 adjacent pieces of 16 B and of 2 B
    modify_channel_cycles=285,  # A, D: about 9 cycles a request over all 32 channels
    # A schedule gives each instruction one length, whatever runs beside it.
    queued_dma_cycles=0,
    dma_slowdown=0,
    sub_delay_cycles=0,
)

# Where no card has been measured, the compiler's constant stands.
SILICON = attrs.evolve(
    COMPILER,
    name="silicon",
    predicts="the card",
    launch_cycles=50,  # E: about 100 ticks
    final_sync_cycles=460,  # E: 850 to 1,000 ticks
    reload_sync_cycles=1300,  # E: 1,400 to 3,800 ticks between clusters
    pass_cycles=200,  # E: five vector passes take about 100 ticks less than their schedules, at best 190
    contraction_cycles=412,  # F3: 630 beyond the flits, less the other latencies; E saw about 400
    drain_cycles_per_flit=1.66,  # F3: rests on one unexplained point, 2.33 us for 1,024 flits at K = 32
    load_cycles=432,  # E: on all engines, aligned DMA takes about 1,080 ticks beyond its bytes
    copy_cycles=457,  # E: 1,145 ticks for 7,680 B from DM to DM
    engine_bytes_per_cycle=185,  # E: 359 to 382 B a tick on one cluster's four engines
    hbm_bytes_per_cycle=1294,  # E: 647 B a tick on both clusters
    hbm_write_bytes_per_cycle=820,  # F1: rests on one point, 11,465 ticks to copy 2 MiB
    queued_dma_cycles=150,  # E: a small DMA takes 760 to 890 ticks behind another, 1,100 or more from idle
    dma_slowdown=0.2,  # E
    sub_delay_cycles=300,  # E: a small pass takes 674 to 1,400 ticks beside a DMA, and 450 to 700 alone
)

MODELS = {model.name: model for model in (SILICON, COMPILER)}


def model_named(model: str | Model) -> Model:
    """The model of that name. A `Model` is returned as it is."""
    if isinstance(model, Model):
        return model
    if not isinstance(model, str) or model not in MODELS:
        choices = " or ".join(f'model="{known.name}" for {known.predicts}' for known in MODELS.values())
        raise ArgumentError(f"there is no timing model {model!r}: use {choices}")
    return MODELS[model]
