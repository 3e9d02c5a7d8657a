import itertools

import pytest

from rngd_jit.compiler.beam import beam_search
from rngd_jit.compiler.lifetimes import lifetimes
from rngd_jit.isa.memory import Memory
from tests.compiler.traces import KIB, Builder, random_trace


@pytest.mark.parametrize("seed", range(5))
def test_a_stacking_settles_into_addresses_that_fit(seed):
    trace = random_trace(seed, 200, 0.8)
    lives = [life for life in lifetimes(trace, trace.instructions) if life.buffer.memory is Memory.DM]
    addresses = beam_search(lives, 512 * KIB, 8)
    spans = [(life, addresses[life.buffer], addresses[life.buffer] + life.buffer.nbytes) for life in lives]
    assert all(start % 8 == 0 and 0 <= start < end <= 512 * KIB for _, start, end in spans)
    for (one, start, end), (later, low, high) in itertools.combinations(spans, 2):
        assert one.last < later.first or end <= low or high <= start


def test_it_gives_up_when_too_many_buffers_are_live_to_follow():
    build = Builder()
    build.write(build.tensor(8), *(build.tensor(8) for _ in range(200)))
    trace = build.trace()
    assert beam_search(lifetimes(trace, trace.instructions), 512 * KIB, 8) is None
