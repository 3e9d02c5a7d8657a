"""Every calibration constant, with its unit and its source. The two models share all their mechanisms.

The constants are our fits to figures that RNGD's users published:

    A   github.com/20262777/furiosa-opt, rngd-kernels/results (SDK 0.5.1)
    B   github.com/SOTA-PNU/RNGD-proj (SDK 0.4)
    C   github.com/knowin-kyeong/furiosa-opt-gemma4-12B, RESULTS.md and RULES.md (SDK 0.6.0)
    E   github.com/Bocchii19/MOA2026 (SDK 0.8.1)
    F1  forums.furiosa.ai, thread 469 (SDK 0.8.1)
    F3  forums.furiosa.ai, a thread on INT8 contraction stopping at half of peak (SDK 0.9.0)
"""

from __future__ import annotations

import attrs

from rngd_jit.errors import ArgumentError


@attrs.frozen(kw_only=True)
class Model:
    """A set of constants. A cycle is 1 ns."""

    name: str
    predicts: str

    launch_cycles: int
    """From the launch to the first instruction."""
    final_sync_cycles: int
    reload_sync_cycles: int
    """The wait before any cluster may read HBM that the same kernel stored."""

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

    load_cycles: int
    """What a load takes beyond moving its bytes; likewise the next two."""
    store_cycles: int
    copy_cycles: int
    engine_bytes_per_cycle: float
    """Of one DMA engine, in whole requests."""
    hbm_bytes_per_cycle: float
    """Of one chip, in whole blocks."""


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
    load_cycles=549,  # E, F1: the intercept of aligned loads from 4 KiB to 28 MiB
    store_cycles=439,  # F1: 2 MiB takes 2,167 to store and 2,277 to load
    copy_cycles=439,  # E: 446 for 7,680 B from DM to DM
    engine_bytes_per_cycle=151.75,  # A: one cluster's four engines load 1 MiB in 2,277
    hbm_bytes_per_cycle=1214,  # E, F1: the slope of the aligned loads
)

# Where no card has been measured, the compiler's constant stands.
SILICON = attrs.evolve(
    COMPILER,
    name="silicon",
    predicts="the card",
    launch_cycles=50,  # E: about 100 ticks
    final_sync_cycles=460,  # E: 850 to 1,000 ticks
    reload_sync_cycles=1300,  # E: 1,400 to 3,800 ticks between clusters
    pass_cycles=168,  # E: a pass takes at best 190 ticks less than its schedule
    contraction_cycles=444,  # F3: 630 beyond the flits, less the other latencies; E saw about 400
    drain_cycles_per_flit=1.66,  # F3: rests on one unexplained point, 2.33 us for 1,024 flits at K = 32
    load_cycles=540,  # E: aligned DMA takes about 1,080 ticks beyond its bytes
    store_cycles=540,  # E: the same fit
    copy_cycles=565,  # E: 1,145 ticks for 7,680 B from DM to DM
    engine_bytes_per_cycle=185,  # E: 359 to 382 B a tick on one cluster's four engines
    hbm_bytes_per_cycle=1294,  # E: 647 B a tick on both clusters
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
