"""Traces built without the language: the compiler looks only at which buffers an instruction touches."""

import itertools
import random

from rngd_jit.chip import Topology
from rngd_jit.compiler import compile_trace
from rngd_jit.dtypes import i8
from rngd_jit.errors import Location
from rngd_jit.isa.control import Sync
from rngd_jit.isa.instructions import Pass
from rngd_jit.isa.memory import Buffer, Memory, View
from rngd_jit.isa.trace import Parameter, Probe, Trace
from rngd_jit.isa.vector import StashWrite
from rngd_jit.mapping import m

KIB = 1024
ONE = m[1]


class Builder:
    """Instruction `n` is on line `100 + n`, and buffer `n` is made on line `n`."""

    def __init__(self):
        self.numbers = itertools.count(1)
        self.instructions, self.parameters, self.probes = [], [], []

    def tensor(self, nbytes, memory=Memory.DM, label="tensor"):
        number = next(self.numbers)
        return View(Buffer(number, memory, nbytes, label, Location("kernel.py", number)), i8, ONE, ONE)

    def parameter(self, nbytes):
        view = self.tensor(nbytes, Memory.HBM, "argument")
        self.parameters.append(Parameter("argument", view))
        return view

    def write(self, target, *sources, stash=None):
        stages = (StashWrite(stash.buffer),) if stash else ()
        self.instructions.append(
            Pass(**self._place(), queue="main", sources=sources, stages=stages, target=target)
        )
        return target

    def probe(self, view):
        self.probes.append(Probe("probe", view, len(self.instructions)))

    def trace(self, *results):
        instructions = (*self.instructions, Sync(**self._place()))
        return Trace("kernel", Topology(), tuple(self.parameters), results, instructions, tuple(self.probes))

    def _place(self):
        number = len(self.instructions)
        return {"number": number, "location": Location("kernel.py", 100 + number)}


def random_trace(seed, steps=40, fill=0.9):
    """Tensors of odd sizes come, are read, are rewritten and go, within `fill` of DM."""
    chance, build, live = random.Random(seed), Builder(), []
    argument = build.parameter(64)
    for _ in range(steps):
        sources = chance.sample(live, min(len(live), chance.randrange(3)))
        size = chance.randrange(1, 150 * KIB)
        if sum(view.buffer.nbytes for view in live) + size <= fill * 512 * KIB:
            live.append(build.write(build.tensor(size), argument, *sources))
        elif chance.random() < 0.3:
            build.write(chance.choice([argument, *live]), *sources)
        else:
            build.write(build.tensor(8, Memory.HBM), live.pop(chance.randrange(len(live))))
    return build.trace()


def in_source_order(trace):
    return compile_trace(trace, reorder=False)


def share_bytes(program, a, b):
    if a.memory is not b.memory or a.memory is Memory.HBM:
        return False
    start_a, start_b = program.addresses[a], program.addresses[b]
    return start_a < start_b + b.nbytes and start_b < start_a + a.nbytes
