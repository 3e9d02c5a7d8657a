"""Encodes a pass, stage by stage."""

from __future__ import annotations

from collections.abc import Callable

from rngd_jit.isa import stages, vector
from rngd_jit.isa.instructions import Pass
from rngd_jit.isa.memory import SLICE_STRIDE, View
from rngd_jit.machine import reducers
from rngd_jit.machine.adapters import adapt
from rngd_jit.machine.contraction import contract
from rngd_jit.machine.encoder import Encoder
from rngd_jit.machine.flow import Flow
from rngd_jit.machine.places import Stored
from rngd_jit.machine.transpose import transpose
from rngd_jit.machine.vector import VectorEngine
from rngd_jit.mapping import Level, walk
from rngd_jit.mapping.terms import compact


def encode_pass(encoder: Encoder, instruction: Pass, locate: Callable[[View], Stored]) -> None:
    flow = _fetch(encoder, instruction, locate)
    engine = VectorEngine(flow, locate)
    for stage in instruction.stages:
        match stage:
            case stages.Adapt():
                adapt(
                    flow, stage.dtype, stage.zero_point, relu=stage.adapter is stages.Adapter.commit_cast_relu
                )
            case stages.Collect() | vector.Regroup():
                flow.time, flow.packet = stage.time.terms, stage.packet.terms
            case stages.Contract():
                target = _straight_to(instruction, stage, locate)
                contract(flow, stage, locate(stage.weights), target)
                if flow.sources[0] is target:
                    return
            case vector.Tag():
                engine.tag(stage)
            case vector.Unzip():
                engine.unzip(stage)
            case vector.Apply():
                engine.apply(stage)
            case vector.Zip():
                engine.zip(stage)
            case vector.Convert():
                engine.convert(stage)
            case vector.StashWrite():
                engine.write_stash()
            case vector.IntraSliceReduce():
                engine.reduce(stage)
            case vector.InterSliceReduce():
                reducers.inter_slice(flow, stage)
                engine = VectorEngine(flow, locate)
            case stages.Transpose():
                transpose(flow, stage)
            case stages.Write():
                flow.write(locate(instruction.target))


def _straight_to(
    instruction: Pass, stage: stages.Contract, locate: Callable[[View], Stored]
) -> Stored | None:
    """The target, if the sums go there unchanged and overwrite no operand."""
    target = instruction.target
    if stage is not instruction.stages[-2] or any(view.buffer is target.buffer for view in instruction.reads):
        return None
    return locate(target)


def _fetch(encoder: Encoder, instruction: Pass, locate: Callable[[View], Stored]) -> Flow:
    """The stream as it reaches collect. A switch is a fetch that reads other slices' DM."""
    fetch, switch = instruction.stage(stages.Fetch), instruction.stage(stages.Switch)
    assert fetch
    first = instruction.sources[0]
    lifted = [stage.space for stage in instruction.stages if isinstance(stage, stages.Lift)]
    read = lifted[-1] if lifted else first.space
    space, time = (switch.space, switch.time) if switch else (read, fetch.time)
    flow = Flow(encoder, first.dtype, space.terms, first.shift, time.terms, fetch.packet.terms)
    sources = [locate(view)._replace(unit=SLICE_STRIDE if switch else 0) for view in instruction.sources]
    if lifted:
        sources = [
            _from_own_bases(flow, source._replace(space=read.terms, is_lifted=True)) for source in sources
        ]
    unzip = instruction.stage(vector.Unzip)
    unzipped_at_once = unzip and unzip.axis == fetch.interleave and not instruction.stage(stages.Contract)
    if fetch.interleave and not unzipped_at_once:
        both = flow.temporary((Level(compact(flow.time + flow.packet)),))
        for index, source in enumerate(sources):
            encoder.copy(source, both.pick(fetch.interleave.terms, index))
        sources = [both]
    flow.rest(*sources)
    return flow


def _from_own_bases(flow: Flow, source: Stored) -> Stored:
    """A lifted digit is in both the space and the element: it picks a slice, and an offset in that slice."""
    target = flow.temporary((Level(compact(flow.time + flow.packet)),))
    slices, *elements = source.layout
    nest = walk(target.as_stream, (slices,), tuple(elements))
    loops = tuple(loop._replace(strides=(sum(loop.strides),)) for loop in nest.loops)
    flow.encoder.move(nest._replace(loops=loops), target, source, into_driver=True)
    return target
