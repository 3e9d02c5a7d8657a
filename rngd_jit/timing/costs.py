"""The cost of any instruction. It needs no addresses and no order, so a scheduler can ask first."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from math import ceil

import attrs

from rngd_jit import chip
from rngd_jit.chip import Topology
from rngd_jit.isa.control import End, If, Sync
from rngd_jit.isa.index import Expr, Int
from rngd_jit.isa.instructions import Instruction, Memset, Pass, Preparation, Setup, Transfer
from rngd_jit.isa.memory import Memory, View
from rngd_jit.timing.dma import transfer_cost
from rngd_jit.timing.models import Model, model_named
from rngd_jit.timing.tensor_unit import memset_cost, pass_cost
from rngd_jit.timing.work import Cost, in_lockstep, live_counts

_REMEMBERED = 1 << 13
_known: dict[tuple[object, ...], Cost] = {}


def cost(instruction: Instruction, model: str | Model, topology: Topology) -> Cost:
    """The queues that an instruction occupies, and for how long in each cluster.

    Instructions of one shape get the very same answer. A view that moves is taken at its buffer's start.
    """
    return costs([instruction], model_named(model), topology)[0]


def costs(instructions: Iterable[Instruction], model: Model, topology: Topology) -> list[Cost]:
    """Like instructions of one program share their parts, so they compare far sooner than across programs."""
    found: list[Cost] = []
    own: dict[tuple[object, ...], Cost] = {}
    for instruction in instructions:
        if (known := own.get(shape := _shape(instruction))) is None:
            known = own[shape] = _remembered(instruction, (model, topology, shape), model, topology)
        found.append(known)
    return found


def _remembered(instruction: Instruction, key: tuple[object, ...], model: Model, topology: Topology) -> Cost:
    if (found := _known.get(key)) is None:
        if len(_known) >= _REMEMBERED:
            _known.clear()
        fixed = instruction.rebound(_at_the_start, instruction.number).counted(_or_zero)
        live = tuple(live_counts(fixed.slices, topology.slices_per_cluster))
        found = _known[key] = attrs.evolve(_cost(fixed, model, topology), live=live)
    return found


def _phase(view: View) -> Int:
    """All that a cost can depend on of where a view starts: its place within HBM's interleave."""
    if view.buffer.memory is not Memory.HBM:
        return 0
    return view.start % view.dtype.elements(chip.HBM_BLOCK_BYTES)


def cases(instruction: Instruction) -> Iterator[Expr]:
    """The numbers that can make its cost differ from one round to another."""
    for view in instruction.reads + instruction.writes:
        yield from (each for each in (_phase(view), view.first_unit) if isinstance(each, Expr))
    yield from (each for each in instruction.counts if isinstance(each, Expr))


def _or_zero(number: Int) -> int:
    return 0 if isinstance(number, Expr) else number


def _at_the_start(view: View) -> View:
    return attrs.evolve(view, start=_or_zero(view.start), first_unit=_or_zero(view.first_unit))


def _side(view: View) -> tuple[object, ...]:
    buffer = view.buffer
    if buffer.memory is Memory.HBM:
        return view.dtype, view.space, view.first_unit, buffer.nbytes, _phase(view)
    return view.dtype, view.space, view.first_unit, buffer.memory


def _shape(instruction: Instruction) -> tuple[object, ...]:
    if isinstance(instruction, Pass):
        return instruction.queue, instruction.stages, _side(instruction.sources[0]), _side(instruction.target)
    if isinstance(instruction, Transfer):
        index = instruction.index and (instruction.index.stride, _side(instruction.index.view))
        loops = instruction.nest, instruction.source_drives, instruction.run, instruction.run_loops
        return (
            instruction.queue,
            instruction.pcie,
            loops,
            index,
            _side(instruction.source),
            _side(instruction.target),
            *instruction.counts,
            *(_side(view) for part in instruction.parts for view in part),
        )
    return (End, type(instruction.opened)) if isinstance(instruction, End) else instruction.form


def _cost(instruction: Instruction, model: Model, topology: Topology) -> Cost:
    if isinstance(instruction, Pass):
        return pass_cost(instruction, model, topology)
    if isinstance(instruction, Transfer):
        return transfer_cost(instruction, model, topology)
    if isinstance(instruction, Memset):
        return memset_cost(instruction, model, topology)
    if isinstance(instruction, Setup):
        return _setup_cost(instruction, model, topology)
    cycles = _control_cycles(instruction, model)
    return Cost(
        queues=(instruction.queue,),
        clusters=dict.fromkeys(range(topology.clusters), cycles),
        bounds={"sync": cycles},
        joint=True,
    )


def _setup_cost(setup: Setup, model: Model, topology: Topology) -> Cost:
    # Nobody has published a lift's setup, so each part is costed as the least work of its kind.
    offsets = setup.units.bit_count() / topology.chips * chip.FETCH_BASE_BYTES
    load = model.load_cycles + model.fan_out_cycles + ceil(offsets / model.engine_bytes_per_cycle)
    add = model.pass_cycles + model.vector_cycles + model.commit_cycles + 1
    queues, cycles = {
        Preparation.BaseLoad: (("dma",), load),
        Preparation.BaseAdd: ((setup.queue, "vector"), add),
        Preparation.BaseStore: (("sub",), model.pass_cycles + 1),
        Preparation.TableLoad: (("dma",), model.table_load_cycles),
        Preparation.TableStore: (("sub",), model.table_store_cycles),
        Preparation.BitmapLoad: (("dma", "sub"), model.bitmap_cycles),
        Preparation.ScalarLoad: (("dma",), model.load_cycles),
    }[setup.work]
    everywhere = (1 << topology.slices) - 1
    return Cost(
        queues=queues,
        clusters=in_lockstep(cycles, setup.units or everywhere, topology),
        bounds={"setup": cycles},
    )


def _control_cycles(barrier: Instruction, model: Model) -> int:
    if isinstance(barrier, Sync):
        return model.final_sync_cycles
    if isinstance(barrier, End):
        return 0 if isinstance(barrier.opened, If) else model.round_cycles
    return model.branch_cycles if isinstance(barrier, If) else 0
