import itertools
from typing import Annotated

import numpy as np
import pytest

from rngd_jit import HbmTensor, axes, device, i8, m
from rngd_jit.compiler.dependencies import dependencies
from rngd_jit.compiler.tiles import tile_dependencies
from rngd_jit.isa.memory import Memory
from tests.compiler.programs import random_program
from tests.compiler.traces import KIB, Builder, in_source_order, share_bytes

pytestmark = pytest.mark.filterwarnings("ignore:.*memset only of a whole tensor")

A, B = axes(A=300, B=16)


def cells(view):
    return {view.offset + at for at in range(view.element.size) if isinstance(view.element.at(at), dict)}


def closure(graph):
    before = []
    for earlier in graph:
        before.append(set(earlier).union(*(before[at] for at in earlier)))
    return before


def touched(instructions):
    known = {}

    def cached(view):
        key = view.element.terms, view.offset
        return known[key] if key in known else known.setdefault(key, cells(view))

    return [
        [(view.buffer, cached(view), view in i.writes) for view in i.reads + i.writes] for i in instructions
    ]


def conflict(one, other):
    pairs = itertools.product(one, other)
    return any(
        a is b and (wrote or writes) and not xs.isdisjoint(ys) for (a, xs, wrote), (b, ys, writes) in pairs
    )


@pytest.mark.parametrize("seed", range(2))
def test_every_conflict_and_every_reuse_of_memory_is_ordered(seed):
    program = random_program(seed, steps=40)[0].trace()
    instructions, accesses = program.instructions, touched(program)
    in_queue = [
        {at for at in range(n) if instructions[at].queue == i.queue} for n, i in enumerate(instructions)
    ]
    before = closure(queued | set(waits) for queued, waits in zip(in_queue, program.after, strict=True))
    for first, second in itertools.combinations(range(len(program)), 2):
        one, other = instructions[first], instructions[second]
        if conflict(accesses[first], accesses[second]):
            assert one.number < other.number
            assert first in before[second]
        if any(a is not b and share_bytes(program, a, b) for a in one.buffers for b in other.buffers):
            assert first in before[second]
    assert before[-1] == set(range(len(program) - 1))


def rows_and_wholes(script):
    """Writes ("w") or reads ("r") a row of one tensor, or all of it if the row is None."""

    @device(chip=1, pe=1)
    def kernel(ctx, x: Annotated[HbmTensor, i8, m[A, B]], y: Annotated[HbmTensor, i8, m[A, B]]):
        for how, row in script:
            source, target = (t if row is None else t.tile(row, A, 1) for t in (x, y))
            source.to_hbm_view(ctx.tdma, target) if how == "w" else target.to_hbm(ctx.tdma, target.element)

    return kernel.trace().trace.instructions


@pytest.mark.parametrize(
    ("find", "expected"),
    [
        (dependencies, [set(), {0}, {1}, {1}, {1, 2, 3}]),
        (tile_dependencies, [set(), set(), {1}, {0, 1}, {0, 3}]),
    ],
)
def test_a_write_to_a_tile_is_one_to_its_tensor_except_in_the_last_resort(find, expected):
    graph = find(rows_and_wholes([("w", 0), ("w", 1), ("r", 1), ("r", None), ("w", 0)]))
    assert list(map(set, graph[:5])) == expected


@pytest.mark.parametrize("find", [dependencies, tile_dependencies])
def test_a_tensor_with_very_many_tiles_keeps_every_conflict_in_a_graph_of_linear_size(find):
    chance = np.random.default_rng(0)
    script = [
        (
            chance.choice(["r", "w"], p=[0.7, 0.3]),
            None if chance.random() < 0.2 else int(chance.integers(150)),
        )
        for _ in range(600)
    ]
    graph = find(rows_and_wholes(script))
    before = closure(graph)
    for (first, (how, row)), (second, (then, other)) in itertools.combinations(enumerate(script), 2):
        if "w" in (how, then) and (None in (row, other) or row == other):
            assert first in before[second]
    assert sum(map(len, graph)) < 4 * len(script)


def test_readers_wait_for_the_writer_but_not_for_each_other():
    build = Builder()
    shared = build.write(build.tensor(64))
    build.write(build.tensor(8, Memory.HBM), shared)
    build.write(build.tensor(8, Memory.HBM), shared)
    build.write(shared)
    assert in_source_order(build.trace()).after == ((), (0,), (0,), (0, 1, 2), (3,))


def test_memory_that_is_read_before_it_is_written_still_waits_for_its_last_owner():
    build = Builder()
    build.write(build.tensor(512 * KIB))
    build.write(build.tensor(8, Memory.HBM), build.tensor(512 * KIB))
    assert in_source_order(build.trace()).after[1] == (0,)
