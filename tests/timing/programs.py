"""Instructions built directly, so that each cost and each wait can be tested alone."""

from rngd_jit import axes, i8, m, pad
from rngd_jit.chip import Topology
from rngd_jit.errors import Location
from rngd_jit.isa.control import Sync
from rngd_jit.isa.instructions import Pass
from rngd_jit.isa.memory import Buffer, Memory, View
from rngd_jit.isa.program import Program
from rngd_jit.isa.stages import Collect, Fetch, Write
from rngd_jit.isa.trace import Trace
from rngd_jit.mapping import Level, walk

HERE = Location("/some/folder/kernel.py", 7)
CHIP = Topology()
S, C, P = axes(S=512, C=256, P=32)
ONE_CLUSTER = m[pad(1, 2), C]


def steps(count):
    return axes(T=count)[0]


def view(memory=Memory.DM, flits=8, space=S, shift=0, number=0):
    buffer = Buffer(number, memory, flits * 32, "test", HERE)
    return View(buffer, i8, space, m[steps(flits), P], first_unit=shift)


def simple_pass(*middle, flits=8, queue="main", to=Memory.DM, space=S, shift=0, access=32, regions=()):
    """A fetch and a write of whole flits, with `middle` between them."""
    source, target = view(Memory.DM, flits, space, shift), view(to, flits, space, shift, number=1)
    time, layout = steps(flits), (Level(source.element.terms),)
    nest = walk(layout, layout).merged(across_levels=True)
    stages = (Fetch(time, P, nest, access), Collect(time, P), *middle, Write(time, P, nest, 32))
    return Pass(
        number=0, location=HERE, regions=regions, queue=queue, sources=(source,), stages=stages, target=target
    )


def program(*instructions, after=None, addresses=None):
    """`after` maps a position to those that it waits for. A buffer's address is 0 unless given."""
    every = (*instructions, Sync(number=len(instructions), location=HERE))
    placed = {buffer: 0 for instruction in every for buffer in instruction.buffers} | (addresses or {})
    waits = tuple((after or {}).get(at, ()) for at in range(len(every)))
    return Program(Trace("test", CHIP, (), (), every), every, placed, waits)
