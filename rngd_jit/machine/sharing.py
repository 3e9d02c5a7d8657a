"""Spares the host the copies that a switch makes on the way into the TRF.

A ring gives each of its slices the same weights. Here each slice keeps only its own share, and contractions
read the ring's shares where they lie, as they do a switched stream. A thread then packs them only once.
"""

from __future__ import annotations

from collections import defaultdict

import attrs

from rngd_jit.isa.instructions import Instruction, Pass
from rngd_jit.isa.memory import Buffer, Memory, View
from rngd_jit.isa.program import Program
from rngd_jit.isa.stages import Collect, Contract, Fetch, Switch, Write
from rngd_jit.mapping import Mapping
from rngd_jit.mapping.terms import Group, compact

SHARES = Memory.SPM
"""Where the shares are kept, above the program's own buffers. Unlike the TRF, any slice may read it."""


def with_shared_weights(program: Program) -> Program:
    """Of a program without loops."""
    users: defaultdict[Buffer, list[Instruction]] = defaultdict(list)
    for instruction in program:
        for buffer in instruction.buffers:
            if buffer.memory is Memory.TRF:
                users[buffer].append(instruction)
    for probe in program.trace.probes:
        users.pop(probe.view.buffer, None)
    addresses = dict(program.addresses)
    replaced: dict[Instruction, Instruction] = {}
    top = max((at + buffer.nbytes for buffer, at in addresses.items() if buffer.memory is SHARES), default=0)
    for buffer, (load, *readers) in users.items():
        if isinstance(load, Pass) and (share := _share(load, buffer, readers)):
            addresses[share.buffer] = top + addresses[buffer]
            replaced[load] = attrs.evolve(load, stages=(load.stages[0], load.stages[-1]), target=share)
            replaced |= {reader: _reading(reader, buffer, share) for reader in readers}
    if not replaced:
        return program
    instructions = tuple(replaced.get(each, each) for each in program)
    return attrs.evolve(program, instructions=instructions, addresses=addresses)


def _reading(reader: Instruction, buffer: Buffer, share: View) -> Instruction:
    return reader.rebound(lambda view: share if view.buffer is buffer else view, reader.number)


def _share(load: Pass, buffer: Buffer, readers: list[Instruction]) -> View | None:
    """What a slice sends into the switch, if a pass only broadcasts that and the rest only read it all."""
    if tuple(map(type, load.stages)) != (Fetch, Switch, Collect, Write) or len(load.sources) > 1:
        return None
    (source,), target, fetch = load.sources, load.target, load.stage(Fetch)
    assert fetch
    for reader in readers:
        contract = reader.stage(Contract) if isinstance(reader, Pass) else None
        if not contract or contract.weights.form != target.form or target.moves:
            return None
    element = Mapping(compact(fetch.time.terms + fetch.packet.terms))
    nbytes = source.dtype.nbytes(element.size + element.size % 2)
    if nbytes >= buffer.nbytes or any(isinstance(term.atom, Group) for term in source.terms + target.terms):
        return None
    own = attrs.evolve(buffer, memory=SHARES, nbytes=nbytes)
    return View(own, source.dtype, source.space, element, 0, source.first_unit)
