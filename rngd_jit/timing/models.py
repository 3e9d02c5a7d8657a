"""Every calibration constant, with its unit and its source. The two models share all their mechanisms.

The constants are our fits to figures that RNGD's users published:

    A   github.com/20262777/furiosa-opt, rngd-kernels/results (SDK 0.5.1)
    B   github.com/SOTA-PNU/RNGD-proj (SDK 0.4)
    C   github.com/knowin-kyeong/furiosa-opt-gemma4-12B, RESULTS.md and RULES.md (SDK 0.6.0)
    D   github.com/jihwan38/moa-workspace (SDK 0.8.1)
    E   github.com/Bocchii19/MOA2026 (SDK 0.8.1)
    V   schedules that we made with the vendor's production compiler (furiosa-torch 2026.4.0)
    F1  forums.furiosa.ai, thread 469 (SDK 0.8.1)
    F3  forums.furiosa.ai, a thread on INT8 contraction stopping at half of peak (SDK 0.9.0)
"""

from __future__ import annotations

from typing import Any

import attrs

from rngd_jit.errors import ArgumentError
from rngd_jit.sdk.versions import V0_4, Sdk


@attrs.frozen(kw_only=True, cache_hash=True)
class Model:
    """A set of constants. A cycle is 1 ns."""

    name: str
    predicts: str

    launch_cycles: int
    """From the launch to the first instruction."""
    final_sync_cycles: int
    reload_sync_cycles: int
    """Clusters sync before any reads HBM that the kernel stored, or DM that another cluster filled."""
    index_wait_cycles: int = 1300
    """Before a gather or scatter can use an index from DM, its move to SPM included. V; B."""
    main_setting_cycles: int = 200
    """To load the settings of a pass on Main. A, E: gaps in schedules, as long on the card."""
    sub_setting_cycles: int = 79
    address_cycles: int = 10
    """To work out where a tile starts. E: a schedule's `Core` steps."""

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
    half_ring_cycles: int = 128
    """Likewise for half of one. B, V."""
    chain_cycles: int = 13
    """The part of `vector_cycles` that a pass saves if it only reduces across slices. B, V."""
    reduce_exit_cycles: int = 2
    """The part that any pass saves which reduces across slices. V."""
    operand_cycles_per_step: float = 1
    """The vector engine's pace while each step takes new floats from the VRF."""
    stash_cycles_per_step: float = 1
    """Its pace if an operation reads what was stashed just before it."""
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
    """The start-up of a load on one engine; likewise the next three."""
    store_cycles: int
    copy_cycles: int
    hbm_copy_cycles: int = 468
    fan_out_cycles: int
    """Added when three engines or more start together."""
    pair_cycles: int = 79
    """Added when two do."""
    index_cycles: int
    """Added to a gather or scatter, which reads its index first."""
    engine_bytes_per_cycle: float
    """Of one DMA engine, in whole blocks."""
    hbm_bytes_per_cycle: float
    """Read by one chip, in whole blocks."""
    hbm_write_bytes_per_cycle: float
    misaligned_slowdown: float
    """What it costs that a request runs into a second block, in requests."""
    bank_group_cycles: float = 0.48
    """Added to each access, for each address bit that picks a bank group and does not change."""
    open_row_cycles: float
    """Likewise for a bit that picks a bank."""
    replica_cycles: float
    """Added to each access whenever the slices that get the same bytes double."""
    shared_block_cycles: float = 0.3
    """Added to each access whenever the places in flight in each block double, past two."""
    same_block_cycles: float
    """Likewise, but only to an access between two others to the same block."""
    lone_slice_cycles: float = 3.4
    """For each block, when an engine has one slice and so cannot take others in turn."""
    copy_request_cycles: float = 2
    """For each request from DM to DM."""
    slice_bytes_per_cycle: float
    """What one slice can supply to a copy."""
    modify_cycles: int
    """The round trip of one read-modify-write."""
    modify_queue_cycles: float
    """Added to that round trip for each of an engine's requests to the same block."""
    modify_channel_cycles: int
    """How long one of them holds its channel."""
    parallel_copy_cycles: int = 42
    """What a parallel copy takes beyond a pass."""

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
    # V, unless another is named. Those with a default above are V's too.
    load_cycles=441,
    store_cycles=331,
    copy_cycles=327,
    fan_out_cycles=108,
    index_cycles=486,  # E: 934 to gather one row of 512 B
    engine_bytes_per_cycle=152.5,
    hbm_bytes_per_cycle=1220,
    hbm_write_bytes_per_cycle=1220,
    misaligned_slowdown=1,
    open_row_cycles=0.23,
    replica_cycles=2.2,
    same_block_cycles=1.3,
    slice_bytes_per_cycle=36.4,  # C: 54,432 for 7,680 B from one slice to 256
    modify_cycles=166,
    modify_queue_cycles=2.9,
    modify_channel_cycles=280,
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
    address_cycles=38,  # E: 66 to 84 ticks for each command between the first load and the first pass
    pass_cycles=160,  # E: plain passes of 8 to 4,352 steps take about 103 cycles less than their schedules
    contraction_cycles=442,  # F3: 630 beyond the flits, less the other latencies; E saw about 580 in all
    vector_cycles=27,  # E: 379 to 411 ticks for one step, 496 for 64 and 2,293 for 960
    operand_cycles_per_step=2.5,  # E: 2,165 ticks for 360 steps, and 2,763 for 480
    stash_cycles_per_step=2.75,  # users' reports: 2.2 times the schedule, where such an operand takes 2
    lookup_bytes_per_cycle=5.35,  # E: 22,452 to 23,258 ticks to look up and contract 57,600 B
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

EXTRA_CYCLES: dict[Sdk, dict[str, int]] = {
    # B: its schedules start at 2,003, and wait 2,600 for stored data and 2,300 for an index.
    V0_4: {"launch_cycles": 1000, "reload_sync_cycles": 1000, "index_wait_cycles": 1000},
}
"""What a release adds to the constants of both models. One that is not listed adds nothing."""


def for_release(model: Model, sdk: Sdk | None) -> Model:
    """One of our models with a release's constants. Any other `Model` is returned as it is."""
    if sdk is None or sdk not in EXTRA_CYCLES or model not in MODELS.values():
        return model
    raised: dict[str, Any] = {name: getattr(model, name) + more for name, more in EXTRA_CYCLES[sdk].items()}
    return attrs.evolve(model, **raised)


def model_named(model: str | Model) -> Model:
    """The model of that name. A `Model` is returned as it is."""
    if isinstance(model, Model):
        return model
    if not isinstance(model, str) or model not in MODELS:
        choices = " or ".join(f'model="{known.name}" for {known.predicts}' for known in MODELS.values())
        raise ArgumentError(f"there is no timing model {model!r}: use {choices}")
    return MODELS[model]
