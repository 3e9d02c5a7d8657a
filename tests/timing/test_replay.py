import pytest

from rngd_jit import ArgumentError
from rngd_jit.isa.memory import Memory
from rngd_jit.isa.stages import VectorInit
from rngd_jit.timing import estimate
from rngd_kernels.contraction import int8_contraction
from tests.timing.programs import ONE_CLUSTER, program, simple_pass, steps

START, MAIN, SUB, SYNC = 1003, 264 + 8, 264 + 32, 600


def replay(*instructions, after=None):
    return estimate(program(*instructions, after=after), "compiler")


def intervals(timing):
    return [(span.queue, span.begin - START, span.end - START) for span in timing.spans[:-1]]


def test_queues_overlap_and_each_keeps_its_order():
    timing = replay(simple_pass(), simple_pass(queue="sub"), simple_pass())
    assert intervals(timing) == [("main", 0, MAIN), ("sub", 0, SUB), ("main", MAIN, 2 * MAIN)]
    assert timing.busy == {"main": 2 * MAIN, "sub": SUB, "vector": 0, "dma": SYNC - MAIN}


def test_a_pass_that_outlasts_the_transfers_hides_the_final_sync():
    assert replay(simple_pass(), simple_pass()).cycles == START + MAIN + SYNC
    assert replay(simple_pass(flits=1000)).cycles == START + 1264 + 1


def test_a_command_that_waits_holds_up_every_queue():
    timing = replay(simple_pass(), simple_pass(), simple_pass(queue="sub", flits=1000))
    assert [begin for _, begin, _ in intervals(timing)] == [0, MAIN, MAIN]
    assert [(step.position, step.wait) for step in timing._path] == [(0, START), (2, 0), (3, 0)]


def test_a_wait_holds_up_the_rest_of_its_queue():
    timing = replay(simple_pass(queue="sub"), simple_pass(), simple_pass(), after={1: (0,)})
    assert [begin for _, begin, _ in intervals(timing)] == [0, SUB, SUB + MAIN]


def test_main_and_sub_share_the_vector_engine():
    timing = replay(*(simple_pass(VectorInit(steps(8)), queue=queue) for queue in ("main", "sub")))
    first, second, _ = timing.spans
    assert second.begin == first.end
    assert timing.busy["vector"] == first.cycles + second.cycles


def test_main_holds_sub_while_it_fills_a_register_file():
    first, second, _ = replay(simple_pass(to=Memory.TRF), simple_pass(queue="sub")).spans
    assert (first.kind, second.begin) == ("to_trf", first.end)


def test_clusters_advance_alone_and_meet_at_the_sync():
    timing = replay(simple_pass(space=ONE_CLUSTER), simple_pass())
    _, both, sync = timing.spans
    assert both.clusters == {0: (START + MAIN, START + 2 * MAIN), 1: (START, START + MAIN)}
    assert (both.begin, both.cycles) == (START, 2 * MAIN)
    assert [counter.cycles for counter in timing.clusters] == [START + 2 * MAIN, START + MAIN]
    assert sync.begin == START + 2 * MAIN


def test_a_wait_passes_through_a_cluster_that_sits_out():
    second_cluster = simple_pass(queue="sub", space=ONE_CLUSTER, shift=256)
    timing = replay(
        simple_pass(space=ONE_CLUSTER), second_cluster, simple_pass(queue="sub"), after={1: (0,), 2: (1,)}
    )
    assert timing.spans[1].clusters == {1: (START, START + SUB)}
    assert timing.spans[2].clusters[0][0] == START + MAIN


def test_regions_nest():
    timing = replay(simple_pass(), simple_pass(regions=("outer",)), simple_pass(regions=("outer", "inner")))
    found = {name: (region.begin - START, region.cycles) for name, region in timing.regions.items()}
    assert found == {"outer": (MAIN, 2 * MAIN), "inner": (2 * MAIN, MAIN)}


def test_counts_are_integers_and_ticks_are_half_cycles():
    timing = int8_contraction(33, 32).estimate()
    counts = [timing.cycles, timing.ticks, timing.macs, *timing.busy.values()]
    counts += [n for span in timing.spans for n in (span.begin, span.end, span.macs, *span.bounds.values())]
    assert {type(count) for count in counts} == {int}
    assert timing.ticks == 2 * timing.cycles
    assert timing.mac_per_ns == 512 * 33 * 8 * 32 / timing.cycles


@pytest.mark.parametrize("model", ["card", None, ["silicon"]])
def test_an_unknown_model_is_refused(model):
    with pytest.raises(ArgumentError, match=r'"silicon".*"compiler"'):
        estimate(program(), model)


def test_the_report():
    timing = replay(simple_pass(space=ONE_CLUSTER, regions=("copy",)))
    assert str(timing).splitlines() == [
        "test: 1,603 cycles, 3,206 ticks (compiler model)",
        "band: {:,} to {:,} cycles, nine times in ten".format(*timing.band),
        "cluster 0: 1,275 cycles, 2,550 ticks",
        "cluster 1: idle",
        "busy cycles: main 272 (17%), sub 0 (0%), vector 0 (0%), dma 328 (20%)",
        "",
        "kind  queue  begin    end  cycles  ticks  limit  MAC/ns a slice  source",
        "pass  main   1,003  1,275     272    544  fetch                  kernel.py:7",
        "sync  dma    1,275  1,603     328    656  sync                   kernel.py:7",
        "",
        "region  begin    end  cycles  ticks",
        "copy    1,003  1,275     272    544",
        "",
        "Cycles are of the 1 GHz schedule clock (1 ns); ticks are of the card's 2 GHz profile counter.",
    ]


def test_the_report_advises_once_for_a_line_in_a_loop():
    report = str(int8_contraction(passes=3).estimate())
    assert report.count("time broadcast") == 1
    assert max(map(len, report.splitlines())) <= 100
