"""Costs from shapes alone, for planners: of single steps, and of a whole kernel from its first rounds.

A sketch is a function that makes its own tensors with `HbmTensor.new` or `DmTensor.new`, and takes the steps
that a kernel would. So it is held to the same rules and meets the same `cost`, and all of that is memoised by
shape: only what is new in a plan takes time.
"""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from math import prod

from rngd_jit.chip import Topology
from rngd_jit.compiler.lowering import lower
from rngd_jit.compiler.placing import compile_trace
from rngd_jit.errors import here
from rngd_jit.isa.program import Program
from rngd_jit.isa.trace import Trace
from rngd_jit.language import Context, HbmTensor
from rngd_jit.language.tracer import trace
from rngd_jit.timing import Cost, Model, Timing, cost, estimate
from rngd_jit.timing.models import SILICON
from rngd_jit.timing.replay import Replay

Rounds = Callable[[int], Iterable[int]]
"""What a kernel's unrolled loops count with. In the kernel itself it is `range`."""

SAMPLED_ROUNDS = 16
"""Of all loops together: enough for loads that run ahead to fill DM. After them each loop takes two."""

_ONE_CHIP = Topology()


def _traced(sketch: Callable[[Context], object], topology: Topology) -> Trace:
    def body(ctx: Context, _: object) -> list[HbmTensor]:
        sketch(ctx)
        return []

    return lower(trace("sketch", topology, (), body, here()))


def costs(
    sketch: Callable[[Context], object], model: Model = SILICON, topology: Topology = _ONE_CHIP
) -> list[Cost]:
    """Of each instruction that `sketch` issues, in order."""
    *instructions, _sync = _traced(sketch, topology).instructions
    return [cost(instruction, model, topology) for instruction in instructions]


def _first_rounds(
    sketch: Callable[[Context, Rounds], object], topology: Topology
) -> tuple[Program, dict[str, int]]:
    """With the name of each span that is a loop's last round there, and the rounds that it stands for."""
    stands_for: dict[str, int] = {}
    taken = itertools.count(1)

    def shortened(ctx: Context) -> None:
        def rounds(count: int) -> Iterator[int]:
            for at in range(count):
                if at and next(taken) >= SAMPLED_ROUNDS - 1:
                    stands_for[name := f"loop {len(stands_for)}"] = count - at
                    with ctx.span(name):
                        yield at
                    return
                yield at

        sketch(ctx, rounds)

    return compile_trace(_traced(shortened, topology)), stands_for


def sampled(
    sketch: Callable[[Context, Rounds], object], model: Model = SILICON, topology: Topology = _ONE_CHIP
) -> Timing:
    """Of the rounds that `predict` goes by."""
    return estimate(_first_rounds(sketch, topology)[0], model)


def predict(
    sketch: Callable[[Context, Rounds], object], model: Model = SILICON, topology: Topology = _ONE_CHIP
) -> int:
    """The cycles of a kernel whose loops count with the `Rounds` that it is given.

    The first rounds of each loop are scheduled, placed and timed as any program is. The last of them stands
    for those left out, which add what they ask of their busiest queue. With none left out, it is exact.
    """
    program, stands_for = _first_rounds(sketch, topology)
    replay = Replay(program, model, {})
    left_out: Counter[str] = Counter()
    for at, _ in replay:
        stretch = replay.stretches[at]
        for instruction, event in zip(stretch.instructions, stretch.events, strict=True):
            more = prod(stands_for.get(name, 1) for name in instruction.regions) - 1
            for queue in event.cost.queues:
                left_out[queue] += more * max(map(int.__sub__, event.ends, event.begins))
    return replay.cycles + max(left_out.values())
