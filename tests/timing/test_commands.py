"""How transfers are cut. Each expected cut is the one in a schedule of the vendor's production compiler."""

from collections import defaultdict

import pytest

from rngd_jit import DmTensor, HbmTensor, Mapping, axes, bf16, device, f32
from rngd_jit.timing.commands import packet_bytes
from rngd_jit.timing.traffic import traffic


def store(dtype, rows, columns, *mappings):
    """For each engine, the packets and their bytes of each command; and the cycles."""
    known = axes(A=rows, B=columns)

    @device()
    def kernel(ctx):
        source = DmTensor.new(dtype, *(Mapping.parse(text, *known) for text in mappings))
        source.to_hbm_view(ctx.tdma, HbmTensor.new(dtype, Mapping.parse("A, B", *known)))

    program, cut = kernel.trace(), defaultdict(list)
    for command in traffic(program.instructions[0], program.trace.topology).commands:
        cut[command.engine].append((command.packets, command.packet_bytes))
    return cut, kernel.estimate("compiler").spans[0].cycles


@pytest.mark.parametrize(
    ("run", "packet"), [(8448, 256), (320, 320), (1088, 544), (1854, 927), (2752, 688), (4484, 236)]
)
def test_a_run_goes_in_blocks_or_in_its_largest_equal_parts(run, packet):
    assert packet_bytes(run, into_dm=False) == packet


def test_a_packet_into_dm_is_whole_words():
    assert [packet_bytes(1032, into_dm) for into_dm in (False, True)] == [516, 344]


def test_an_edge_within_a_cluster_cuts_the_slices_first():
    cut, cycles = store(bf16, 120, 264, "1 # 2", "1 # 32, A # 128 / 16", "A # 128 % 16, B")
    assert cut == {0: [(231, 256), (6, 704)]}
    assert cycles == pytest.approx(1424, rel=0.04)


def test_an_edge_that_parts_the_clusters_cuts_the_elements_first_and_can_break_blocks():
    cut, cycles = store(bf16, 587, 80, "A # 1024 / 512", "A # 1024 / 8 % 64, 1 # 4", "A # 1024 % 8, B")
    assert cut[0] == [(80, 256)]
    assert cut[4] == [(4, 480), (6, 480), (2, 800), (7, 800)]
    assert cycles == pytest.approx(2772, rel=0.05)


def test_it_cuts_a_full_engine_along_with_its_neighbours():
    cut, cycles = store(bf16, 216, 128, "A # 256 / 128", "A # 256 % 128, 1 # 2", "B")
    counts = {engine: [packets for packets, _ in commands] for engine, commands in cut.items()}
    assert counts == {0: [32], 1: [32], 2: [32], 3: [32], 4: [16, 8, 8], 5: [16, 8, 8], 6: [16, 8]}
    assert cycles == pytest.approx(1360, rel=0.02)


def test_engines_whose_shares_are_each_a_box_need_no_second_command():
    mappings = "A # 8 / 4", "A # 8 / 2 % 2, B # 256 / 64, 1 # 32", "A # 8 % 2, B # 256 % 64"
    cut, cycles = store(f32, 5, 192, *mappings)
    assert [len(commands) for commands in cut.values()] == [1] * 6
    assert cycles == pytest.approx(451, rel=0.01)
