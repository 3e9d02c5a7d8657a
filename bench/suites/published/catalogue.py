"""Every published figure that says enough about its kernel. `docs/timing.md` names the sources."""

from collections.abc import Callable
from functools import partial
from operator import attrgetter

import attrs

from rngd_bench.cases import CARD_NS, ContractionCase
from rngd_jit import Kernel

from . import kernels, moves, passes, programs, scheduled
from .figure import Figure as Figure
from .figure import Reading, SpanReading

KIB, MIB = 1 << 10, 1 << 20
LOAD, STORE, COPY, PASS, TO_TRF = map(SpanReading, ("load", "store", "copy", "pass", "to_trf"))


def _ticks(read: SpanReading) -> Reading:
    return attrs.evolve(read, quantity=attrgetter("ticks"))


def _rate(nbytes: int) -> Reading:
    return attrs.evolve(LOAD, quantity=lambda span: nbytes / span.ticks)


Fitted = partial(Figure, fitted=True)


def _loads() -> list[Figure]:
    def aligned(nbytes: int, source: str, cycles: int, fitted: bool = True) -> Figure:
        kernel = partial(moves.copy, min(512, nbytes // 256), max(256, nbytes // 512), 512)
        return Figure(f"load {nbytes // KIB:,} KiB, both clusters", source, cycles, kernel, LOAD, fitted)

    def pieces(slices: int, nbytes: int, source: str, cycles: int, fitted: bool = False) -> Figure:
        kernel = partial(moves.copy, slices, nbytes, 256)
        return Figure(f"load {slices} x {nbytes:,} B", source, cycles, kernel, LOAD, fitted)

    def runs(run: int, source: str, cycles: int) -> Figure:
        kernel = partial(moves.strided_load, 3_686_400, run)
        return Fitted(f"load 3,600 KiB in runs of {run} B", source, cycles, kernel, LOAD, assumed=True)

    def same(slices: int, nbytes: int, source: str, cycles: int, fitted: bool = False) -> Figure:
        kernel = partial(moves.replicated_load, slices, nbytes)
        return Figure(
            f"load the same {nbytes:,} B into {slices} slices", source, cycles, kernel, LOAD, fitted
        )

    return [
        aligned(4 * KIB, "E", 555),
        aligned(16 * KIB, "E", 572),
        aligned(128 * KIB, "E", 739),
        aligned(2 * MIB, "F1", 2277),
        aligned(7_864_320, "E", 6991),
        aligned(15_728_640, "E", 13_383),
        aligned(29_491_200, "E", 24_612),
        pieces(256, 16, "A", 792),
        pieces(256, 64, "A", 707),
        pieces(256, 1600, "B", 1662, fitted=True),
        pieces(256, 2000, "A", 1905, fitted=True),
        pieces(256, 4096, "A", 2277, fitted=True),
        pieces(1, 32, "B", 447, fitted=True),
        pieces(1, 4096, "A", 499),
        pieces(32, 16, "B", 611),
        pieces(16, 512, "B", 572),
        runs(800, "C, E", 4880),
        runs(480, "C, E", 4961),
        runs(120, "C, E", 9774),
        same(256, 1600, "B", 5497, fitted=True),
        same(256, 4096, "A", 10_069, fitted=True),
        same(512, 7680, "C", 18_400, fitted=True),
        same(512, 11_520, "D", 27_931, fitted=True),
        Fitted("load 256 x 4 KiB, shared by 16 neighbours", "A", 3020, programs.gemm, SpanReading("load", 1)),
        Fitted(
            "load 256 x 4 KiB, shared by every 16th slice", "A", 3118, programs.gemm, SpanReading("load", 0)
        ),
    ]


def _other_transfers() -> list[Figure]:
    def pieces(
        slices: int, nbytes: int, spread: int, source: str, cycles: int, fitted: bool = False
    ) -> Figure:
        kernel, name = partial(moves.store, slices, nbytes, spread), f"store {slices} x {nbytes:,} B"
        # Only the stores from some of the slices come without those slices' places.
        return Figure(name, source, cycles, kernel, STORE, fitted, assumed=slices < spread != 256)

    exchange, fan_out = partial(moves.exchange, 32, 240), partial(moves.fan_out, 7680)
    return [
        pieces(1, 1024, 1, "E", 343, fitted=True),
        pieces(8, 1024, 512, "E", 451, fitted=True),
        pieces(512, 4096, 512, "F1", 2167, fitted=True),
        pieces(1, 2, 1, "A", 506, fitted=True),
        pieces(16, 2, 256, "B", 3576, fitted=True),
        pieces(256, 2, 256, "A", 93_634, fitted=True),
        pieces(256, 16, 256, "A", 9132, fitted=True),
        pieces(64, 120, 512, "C, E", 2510, fitted=True),
        pieces(32, 240, 64, "C, E", 782, fitted=True),
        pieces(8, 960, 64, "C, E", 648, fitted=True),
        pieces(256, 2000, 256, "A", 18_204, fitted=True),
        Fitted("store 512 KiB in runs of 64 B", "A", 72_731, programs.gemm, STORE),
        pieces(512, 28_800, 512, "D", 528_739, fitted=True),
        Fitted("copy 7,680 B across clusters", "E", 446, exchange, COPY, assumed=True),
        Fitted("copy 7,680 B from one slice to 256", "C", 54_432, fan_out, COPY),
        Fitted(
            "gather one row of 512 B",
            "E",
            934,
            partial(moves.gather, 512),
            SpanReading("gather"),
            assumed=True,
        ),
    ]


def _passes() -> list[Figure]:
    def dumped(name: str, cycles: int, kernel: Callable[[], Kernel], read: Reading = PASS) -> Figure:
        return Fitted(name, "A to E", cycles, kernel, read)

    commits, registers = (
        {8: 272, 16: 280},
        {16: 265, 512: 327, 1600: 463, 4096: 775, 8192: 1287, 11_520: 1703},
    )
    contractions, vectors = {16: 281, 128: 393, 512: 777}, {1: 282, 2: 283, 250: 531, 256: 537}
    rings = {(256, 1): 1033, (256, 16): 4871, (32, 240): 7943}
    lookup = partial(passes.table_lookup, 57_600)
    return [
        *(
            dumped(f"fetch and commit {n} flits", c, partial(passes.fetch_and_commit, n))
            for n, c in commits.items()
        ),
        *(dumped(f"Sub stores {n:,} B", c, partial(passes.to_trf, n), TO_TRF) for n, c in registers.items()),
        *(dumped(f"contract {n} flits", c, partial(passes.contraction, n)) for n, c in contractions.items()),
        dumped("contract 3,600 flits in 5,400 steps", 5667, partial(passes.contraction, 3600, reuse=3)),
        *(
            dumped(f"vector steps: {n}", c, partial(passes.vector_pass, n, n % 2 == 0))
            for n, c in vectors.items()
        ),
        dumped("look up 57,600 B", 9263, lookup),
        dumped("load a lookup's table", 838, lookup, SpanReading("setup")),
        *(
            dumped(f"switch, ring {r}, flits: {n}", c, partial(passes.broadcast, r, n))
            for (r, n), c in rings.items()
        ),
        dumped("transpose one flit into 8", 273, passes.transpose),
        Figure("reduce over 4 slices", "A to E", 294, partial(passes.reduce_over, 4), PASS, assumed=True),
        Fitted("reduce 8 steps over 256 slices", "A", 2582, programs.total, PASS),
        Figure(
            "contract 960 flits, reduce over 16", "E", 1374, partial(passes.contraction, 960, ring=16), PASS
        ),
    ]


def _whole_kernels() -> list[Figure]:
    whole = partial(Figure, read=attrgetter("cycles"), whole=True, fitted=True)
    return [
        whole("add 2,048 by an interleaved fetch", "A", 12_602, programs.add),
        whole("multiply 2,048 through the VRF", "A", 12_802, programs.multiply),
        whole("dot product of 2,048", "A", 3776, partial(programs.gemv, 1)),
        whole("GEMV 256 x 2,048", "A", 107_976, partial(programs.gemv, 256)),
        whole("GEMM 512 x 512 x 64", "A", 81_449, programs.gemm),
        whole("sum of 8,192", "A", 5398, programs.total),
        whole("copy of 2 MiB", "F1", 6047, partial(moves.copy, 512, 4096)),
        whole("add 512 tiles of 32 x 64 i32", "F2", 14_048, programs.tiled_add, fitted=False),
    ]


def _on_a_card() -> list[Figure]:
    card = partial(Figure, model="silicon", unit="ticks", fitted=True)
    rate = partial(card, unit="B a tick", assumed=True)
    copy, large = partial(moves.copy, 512, 4096), 15_728_640
    by_run = {128: 319, 256: 618, 512: 595, 1024: 557, 2048: 547}
    vectors = {1: 413, 30: 548, 64: 590}
    return [
        *(
            card(f"INT8 contraction, K = {k}", "F3", ns, ContractionCase(k, 32, 1).kernel, PASS, unit="ns")
            for k, ns in CARD_NS.items()
        ),
        card("copy of 2 MiB, slower cluster", "F1", 11_465, copy, attrgetter("ticks"), whole=True),
        card(
            "copy of 2 MiB, faster cluster",
            "F1",
            9115,
            copy,
            lambda t: t.clusters[1].ticks,
            fitted=False,
            whole=True,
        ),
        card("load 128 KiB", "E", 1418, partial(moves.copy, 512, 256), _ticks(LOAD)),
        card("load 15,360 KiB", "E", 25_646, partial(moves.copy, 512, large // 512), _ticks(LOAD)),
        rate("load on one cluster", "E", 370, partial(moves.copy, 256, large // 256), _rate(large)),
        *(
            rate(
                f"load in runs of {run:,} B",
                "C",
                n,
                partial(moves.strided_load, large, run),
                _rate(large),
                fitted=False,
            )
            for run, n in by_run.items()
        ),
        card(
            "store 32 x 240 B",
            "E",
            871,
            partial(moves.store, 32, 240, 64),
            _ticks(STORE),
            fitted=False,
            assumed=True,
        ),
        card(
            "copy 7,680 B across clusters",
            "E",
            1145,
            partial(moves.exchange, 32, 240),
            _ticks(COPY),
            assumed=True,
        ),
        *(
            card(f"vector steps: {n}", "E", t, partial(passes.vector_pass, n), _ticks(PASS), assumed=True)
            for n, t in vectors.items()
        ),
        card(
            "contract 960 flits, reduce over 16",
            "E",
            3415,
            partial(passes.contraction, 960, ring=16),
            _ticks(PASS),
            fitted=False,
        ),
    ]


def figures() -> list[Figure]:
    return [
        *_passes(),
        *_loads(),
        *_other_transfers(),
        *_whole_kernels(),
        *_on_a_card(),
        *kernels.figures(),
        *scheduled.figures(),
    ]
