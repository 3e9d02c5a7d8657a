import itertools

import pytest

from rngd_jit.compiler import compile_trace
from rngd_jit.isa.memory import Memory
from tests.compiler.traces import KIB, Builder, random_trace, share_bytes


def conflict(program, one, other):
    written = {view.buffer for view in one.writes + other.writes}
    pairs = itertools.product(one.buffers, other.buffers)
    return any(a in written if a is b else share_bytes(program, a, b) for a, b in pairs)


@pytest.mark.parametrize("seed", range(30))
def test_every_conflict_is_ordered_and_the_sync_comes_after_everything(seed):
    program = compile_trace(random_trace(seed))
    before = []
    for position, waits in enumerate(program.after):
        assert all(earlier < position for earlier in waits)
        before.append(set(waits).union(*(before[earlier] for earlier in waits)))
    for (first, one), (second, other) in itertools.combinations(enumerate(program), 2):
        assert first in before[second] or not conflict(program, one, other)
    assert program.instructions[-1].kind == "sync"
    assert before[-1] == set(range(len(program) - 1))


def test_readers_wait_for_the_writer_but_not_for_each_other():
    build = Builder()
    shared = build.write(build.tensor(64))
    build.write(build.tensor(8, Memory.HBM), shared)
    build.write(build.tensor(8, Memory.HBM), shared)
    build.write(shared)
    assert compile_trace(build.trace()).after == ((), (0,), (0,), (1, 2), (3,))


def test_an_operand_that_fills_the_vrf_waits_for_the_last_use_of_the_one_before():
    build = Builder()
    for _ in range(20):
        build.write(build.tensor(8, Memory.HBM), build.write(build.tensor(8 * KIB, Memory.VRF)))
    assert compile_trace(build.trace()).after[1:] == tuple((position,) for position in range(40))


def test_memory_that_is_read_before_it_is_written_still_waits_for_its_last_owner():
    build = Builder()
    build.write(build.tensor(512 * KIB))
    build.write(build.tensor(8, Memory.HBM), build.tensor(512 * KIB))
    assert compile_trace(build.trace()).after[1] == (0,)
