import itertools

import pytest

from rngd_jit.compiler import hbm_bytes
from rngd_jit.compiler.lifetimes import lifetimes
from rngd_jit.errors import CapacityError
from rngd_jit.isa.memory import Memory
from tests.compiler.traces import KIB, Builder, in_source_order, random_trace, share_bytes

GIB = 1 << 30


def together(sizes, memory=Memory.DM):
    """A trace in which tensors of these sizes are all live at once."""
    build = Builder()
    views = [build.write(build.tensor(size, memory)) for size in sizes]
    build.write(build.tensor(8, Memory.HBM), *views)
    return build.trace()


def refusal(trace):
    with pytest.raises(CapacityError) as caught:
        in_source_order(trace)
    return caught.value


@pytest.mark.parametrize(
    ("seed", "steps", "fill"),
    [(seed, 40, 0.9) for seed in range(40)] + [(seed, 600, 0.8) for seed in range(4)],
)
def test_tensors_that_are_live_together_are_apart_and_inside_dm(seed, steps, fill):
    program = in_source_order(random_trace(seed, steps, fill))
    uses = {}
    for position, instruction in enumerate(program):
        for buffer in instruction.buffers:
            uses.setdefault(buffer, []).append(position)
    for buffer, address in program.addresses.items():
        assert address % 8 == 0
        assert 0 <= address <= 512 * KIB - buffer.nbytes
    for a, b in itertools.combinations(uses, 2):
        assert not share_bytes(program, a, b) or uses[a][-1] < uses[b][0] or uses[b][-1] < uses[a][0]


@pytest.mark.parametrize(
    ("memory", "sizes", "addresses"),
    [
        (Memory.DM, [3, 70, 8], [0, 8, 80]),
        (Memory.DM, [3, 512 * KIB - 16, 8], [0, 8, 512 * KIB - 8]),
        (Memory.TRF, [64, 32 * KIB], [0, 32 * KIB]),
        (Memory.TRF, [64, 48 * KIB], [0, 512]),
        (Memory.VRF, [4, 40, 32], [0, 32, 96]),
        (Memory.VRF, [4 * KIB, 4 * KIB], [0, 4 * KIB]),
    ],
)
def test_alignment(memory, sizes, addresses):
    assert list(in_source_order(together(sizes, memory)).addresses.values()) == addresses


def test_a_gap_left_in_the_middle_does_not_refuse_what_fits():
    build = Builder()
    early = build.write(build.tensor(128 * KIB))
    kept = build.write(build.tensor(128 * KIB), early)
    large = build.write(build.tensor(384 * KIB), kept)
    program = in_source_order(build.trace())
    assert not share_bytes(program, kept.buffer, large.buffer)
    assert program.addresses[large.buffer] in (0, 128 * KIB)


def test_a_long_chain_that_fills_dm_at_every_step():
    build = Builder()
    view = build.write(build.tensor(64 * KIB))
    for size in [128, 384, 64, 448, 32, 200] * 2000:
        view = build.write(build.tensor(size * KIB), view)
    program = in_source_order(build.trace())
    assert max(address + buffer.nbytes for buffer, address in program.addresses.items()) == 512 * KIB
    assert max(map(len, program.after)) <= 5


def test_a_probe_holds_no_memory():
    build = Builder()
    probed = build.write(build.tensor(64))
    later = build.write(build.tensor(64))
    build.probe(probed)
    assert share_bytes(in_source_order(build.trace()), probed.buffer, later.buffer)


def test_an_operand_and_a_stash_are_both_listed():
    build = Builder()
    operand = build.write(build.tensor(8 * KIB, Memory.VRF, "operand"))
    build.write(build.tensor(64), operand, stash=build.tensor(KIB, Memory.VRF, "stash"))
    error = refusal(build.trace())
    assert error.location.line == 101
    assert "VRF is too small: 8,192 + 1,024 = 9,216 B are live here, against 8,192 B" in error.message
    assert "8,192 B  operand, from kernel.py:1 until line 101" in error.message
    assert "1,024 B  stash, from kernel.py:3" in error.message


def test_a_refusal_shows_rounding_and_sums_up_a_long_list():
    message = refusal(together([4] * 257, Memory.VRF)).message
    assert "(4 B, aligned to 32)" in message
    assert "7,712 B  in 241 more" in message
    assert "Free 32 B" in message


@pytest.mark.parametrize(("seed", "fill"), [(0, 0.9), (1, 1)])
def test_dm_is_never_too_fragmented(seed, fill):
    trace = random_trace(seed, 1000, fill - 0.001)
    program = in_source_order(trace)
    lives = [life for life in lifetimes(trace, program.instructions) if life.buffer.memory is Memory.DM]
    assert max(program.addresses[life.buffer] + life.buffer.nbytes for life in lives) > 512 * KIB
    for one, later in itertools.combinations(lives, 2):
        assert one.last < later.first or not share_bytes(program, one.buffer, later.buffer)


def test_lifetimes_that_no_placement_fits_are_called_fragmented():
    # Each pair that fills the VRF pins its members to the ends, which leaves the middle ones no whole gap.
    lives = [
        (4, 0, 0),
        (4, 0, 1),
        (2, 1, 3),
        (1, 1, 2),
        (1, 1, 3),
        (1, 2, 3),
        (3, 2, 2),
        (4, 3, 4),
        (4, 4, 4),
    ]
    build = Builder()
    views = [(build.tensor(size * KIB, Memory.VRF), first, last) for size, first, last in lives]
    for step in range(5):
        build.write(build.tensor(8), *(view for view, first, last in views if first <= step <= last))
    assert "VRF is too fragmented" in refusal(build.trace()).message


def test_hbm_is_freed_after_its_last_use_but_arguments_and_results_are_not():
    build = Builder()
    view = build.parameter(10 * GIB)
    for _ in range(5):
        view = build.write(build.tensor(19 * GIB, Memory.HBM), view)
    assert hbm_bytes(in_source_order(build.trace(view))) == 48 * GIB
    message = refusal(build.trace(view, build.instructions[0].target)).message
    assert f"{67 * GIB:,} B are live here, against {48 * GIB:,} B a chip" in message
