"""From a source program to instructions, with the setup and the control that the author never writes."""

from __future__ import annotations

from itertools import count
from typing import Any

import attrs

from rngd_jit.dtypes import i8
from rngd_jit.isa import control, index
from rngd_jit.isa.instructions import Instruction, Memset, Pass, Preparation, Queue, Setup, Transfer
from rngd_jit.isa.memory import Buffer, Memory, View
from rngd_jit.isa.stages import Adapt, Adapter, Lift, Switch
from rngd_jit.isa.switch_config import CustomBroadcastConfig
from rngd_jit.isa.trace import Probe, Trace
from rngd_jit.mapping import m
from rngd_jit.origin import blamed
from rngd_jit.source import effects
from rngd_jit.source.program import Block, For, If, Rounds, Source, Statement, Step, has_effects, walk


def lower(source: Source) -> Trace:
    lowering = _Lowering(source)
    lowering.block(source.body)
    instructions = (
        *lowering.instructions,
        control.Sync(number=len(lowering.instructions), location=source.location),
    )
    results = tuple(view for view, _ in source.results)
    parameters, probes = tuple(source.parameters), tuple(lowering.probes)
    return Trace(source.name, source.topology, parameters, results, instructions, probes, source.requirements)


def _is_watched(block: Block) -> bool:
    """A probe keeps its name even where it is never reached."""
    steps = (statement for statement in walk(block) if isinstance(statement, Step))
    return any(isinstance(effect, effects.Watch) for step in steps for effect in step.effects)


class _Lowering:
    def __init__(self, source: Source) -> None:
        self.instructions: list[Instruction] = []
        self.probes: list[Probe] = []
        self._numbers = count(source.buffers)
        self._scalars: dict[str, View] = {}
        self._loops = 0

    def block(self, block: Block) -> None:
        for statement in block:
            if isinstance(statement, Step):
                for effect in statement.effects:
                    self._effect(effect, statement)
            elif not has_effects((statement,)):
                continue  # it would only be a barrier
            elif isinstance(statement, For):
                self._for(statement)
            elif isinstance(statement, Rounds):
                for at, body in enumerate(statement.bodies):
                    self._enclose(
                        control.Round(**self._at(statement), at=at, trips=len(statement.bodies)), body
                    )
            else:
                self._if(statement)

    def _at(self, statement: Statement) -> dict[str, Any]:
        """The fields that place the next instruction."""
        stack = statement.stack
        return {
            "number": len(self.instructions),
            "location": blamed(stack).location,
            "stack": stack,
            "regions": statement.regions,
        }

    def _enclose(self, opening: control.Round | control.If, body: Block) -> None:
        self.instructions.append(opening)
        self.block(body)
        self._end(opening)

    def _end(self, opening: control.For | control.Round | control.If) -> None:
        place = {field: getattr(opening, field) for field in ("location", "stack", "regions", "held")}
        self.instructions.append(control.End(number=len(self.instructions), opened=opening, **place))

    def _if(self, branch: If) -> None:
        if branch.condition is True:
            self.block(branch.body)
        elif branch.condition is not False or _is_watched(branch.body):
            self._enclose(control.If(**self._at(branch), condition=branch.condition), branch.body)

    def _for(self, loop: For) -> None:
        opening = control.For(**self._at(loop), counter=loop.counter)
        self.instructions.append(opening)
        self._loops += 1
        self.block(loop.body)
        self._loops -= 1
        used = dict.fromkeys(
            buffer for each in self.instructions[opening.number :] for buffer in each.buffers
        )
        held = tuple(buffer for buffer in used if buffer.number < loop.first_buffer)
        self.instructions[opening.number] = opening = attrs.evolve(opening, held=held)
        self._end(opening)

    def _effect(self, effect: effects.Effect, step: Step) -> None:
        match effect:
            case effects.Move(engine, source, target, route, picks, table, parts):
                self._issue(
                    Transfer(
                        **self._at(step),
                        queue="sub" if engine == "sub" else "dma",
                        source=source,
                        target=target,
                        nest=route.nest,
                        source_drives=route.source_drives,
                        run=route.run,
                        run_loops=route.run_loops,
                        index=picks,
                        table=table,
                        pcie=engine == "pdma",
                        parts=parts,
                    )
                )
            case effects.Flow(queue, sources, stages, target):
                flow = Pass(**self._at(step), queue=queue, sources=sources, stages=stages, target=target)
                if needs := self._configuration(flow, step):
                    flow = attrs.evolve(flow, number=len(self.instructions), needs=needs)
                self._issue(flow)
            case effects.Fill(target, value):
                self._issue(Memset(**self._at(step), queue="sub", target=target, value=value))
            case effects.ReadScalar(name, source):
                self._scalars[name] = self._setup(step, Preparation.ScalarLoad, Memory.STAGING, 0, source)
            case effects.Watch(name, view):
                self.probes.append(Probe(name, view, len(self.instructions), repeats=self._loops > 0))

    def _issue(self, instruction: Instruction) -> None:
        """A tile's start or a gather's prefix that is a runtime scalar waits for that scalar."""
        if self._scalars:
            places = (
                at for view in instruction.reads + instruction.writes for at in (view.start, view.first_unit)
            )
            if names := sorted(set().union(*map(index.scalars_in, (*places, *instruction.counts)))):
                needs = (*instruction.needs, *(self._scalars[name] for name in names))
                instruction = attrs.evolve(instruction, needs=needs)
        self.instructions.append(instruction)

    def _configuration(self, flow: Pass, step: Step) -> tuple[View, ...]:
        """Issues the loads of the table, the bitmap and the bases that a pass needs."""
        needs = []
        for stage in flow.stages:
            if type(stage) is Adapt and stage.adapter is Adapter.table_lookup:
                staged = self._setup(step, Preparation.TableLoad, Memory.STAGING, flow.slices)
                needs.append(
                    self._setup(step, Preparation.TableStore, Memory.TABLE, flow.slices, staged, queue="sub")
                )
            elif type(stage) is Switch and isinstance(stage.config, CustomBroadcastConfig):
                needs.append(self._setup(step, Preparation.BitmapLoad, Memory.BITMAP, flow.slices))
            elif type(stage) is Lift and stage.dimension == "slice":
                offsets = self._setup(step, Preparation.BaseLoad, Memory.STAGING, flow.slices)
                bases = self._setup(
                    step, Preparation.BaseAdd, Memory.STAGING, flow.slices, offsets, queue=flow.queue
                )
                needs.append(
                    self._setup(step, Preparation.BaseStore, Memory.BASE, flow.slices, bases, queue="sub")
                )
        return tuple(needs)

    def _setup(
        self, step: Step, work: Preparation, memory: Memory, units: int, *needs: View, queue: Queue = "dma"
    ) -> View:
        place = self._at(step)
        buffer = Buffer(next(self._numbers), memory, memory.capacity, memory.prefix, place["location"])
        target = View(buffer, i8, m[1], m[1])
        self.instructions.append(
            Setup(**place, queue=queue, needs=needs, work=work, target=target, units=units)
        )
        return target
