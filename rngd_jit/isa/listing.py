"""A program as text: one line for each instruction.

    position queue kind source -> target | stage | stage ... | after positions | file:line

A view is `buffer@address+offset type[space][element]`. A loop nest is `[trips:stride, ...]`, outermost
first. Addresses are in bytes, offsets and strides in elements; in a stride, `2s` is two slices.
A transfer in parts lists each as `first slice+offset -> first slice`; in HBM these are chips.
A loop's body is indented between its `for` and its `end`, and `i0` is the outermost loop's index.
"""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Sequence

from rngd_jit import chip
from rngd_jit.isa import control, stages, vector
from rngd_jit.isa.index import Int
from rngd_jit.isa.instructions import Instruction, Memset, Pass, Setup, Transfer
from rngd_jit.isa.memory import ON_CHIP, SLICE_STRIDE, Buffer, Memory, View
from rngd_jit.isa.trace import Trace
from rngd_jit.mapping import Mapping
from rngd_jit.text import Row, html_table

Waits = Sequence[tuple[int, ...]]


def _plus(distance: Int) -> str:
    return "" if distance == 0 else f"+{distance}" if isinstance(distance, int) else f"+({distance})"


def _opening(barrier: control.For | control.Round | control.If) -> str:
    if isinstance(barrier, control.For):
        return f"{barrier.counter} in range({barrier.counter.trips})"
    return (
        f"{barrier.at} of {barrier.trips}" if isinstance(barrier, control.Round) else str(barrier.condition)
    )


def depths(instructions: Sequence[Instruction]) -> Iterator[int]:
    """How many loops and branches each instruction is inside."""
    for block in control.blocks(instructions):
        yield from [len(block.around)] * (block.last - block.first)
        yield len(block.around) - isinstance(instructions[block.last], control.End)


def _commas(items: Iterable[object]) -> str:
    return ",".join(map(str, items))


def _stream(time: Mapping, packet: Mapping) -> str:
    return f"time=[{time}] packet=[{packet}]"


def _distance(stride: int, view: View) -> str:
    if view.buffer.memory is Memory.HBM or stride < SLICE_STRIDE:
        return str(stride)
    slices, elements = divmod(stride, SLICE_STRIDE)
    return f"{slices}s+{elements}" if elements else f"{slices}s"


def _transfer_nest(transfer: Transfer, side: View, drives: bool) -> str:
    loops = transfer.nest.loops
    steps = (f"{loop.trips}:{_distance(loop.step if drives else loop.stride, side)}" for loop in loops)
    return f"[{', '.join(steps)}]"


def _sources(slices: tuple[int, ...]) -> str:
    """A long run of neighbours is abbreviated, since a ring may have 256."""
    if len(slices) > 4 and slices == tuple(range(slices[0], slices[-1] + 1)):
        return f"{slices[0]}..{slices[-1]}"
    return _commas(slices)


def _routes(routes: tuple[tuple[int, ...], ...]) -> str:
    """`0,1<-0,2`: slices 0 and 1 of each ring receive from its slices 0 and 2, in that order."""
    receivers: dict[tuple[int, ...], list[int]] = {}
    for at, sources in enumerate(routes):
        if sources:
            receivers.setdefault(sources, []).append(at)
    return "; ".join(f"{_sources(tuple(to))}<-{_sources(sources)}" for sources, to in receivers.items())


def _mode(mode: tuple[int, ...]) -> str:
    return "" if mode == tuple(range(len(mode))) else f" mode={''.join(map(str, mode))}"


class Listing:
    """Writes a trace's instructions. Without `addresses` it leaves out which buffers they use, and where."""

    def __init__(self, trace: Trace, addresses: dict[Buffer, int] | None = None) -> None:
        self.title, self.addresses = f"{trace.name}: {trace.topology}", addresses
        self.names = {parameter.view.buffer: parameter.name for parameter in trace.parameters}

    def lines(self, instructions: Sequence[Instruction], after: Waits) -> Iterator[str]:
        """The same text for the same kernel, wherever its file lies."""
        width = len(str(len(instructions) - 1))
        for position, depth in enumerate(depths(instructions)):
            yield f"{position:<{width}} {'  ' * depth}{self.line(instructions[position], after[position])}"

    def as_html(self, instructions: Sequence[Instruction], after: Waits) -> str:
        """A table for Jupyter."""
        rows: list[Row] = []
        for position, (step, depth) in enumerate(zip(instructions, depths(instructions), strict=True)):
            moves, *details = self.fields(step)
            source = f"{os.path.basename(step.file)}:{step.line}"
            where = "/".join(step.regions), _commas(sorted(after[position])), source
            rows.append(
                (str(position), ". " * depth + step.queue, step.kind, moves, " | ".join(details), *where)
            )
        header = ("", "queue", "kind", "moves", "stages and loop nests", "span", "after", "source")
        return html_table(self.title, header, "><<<<<<<", rows)

    def line(self, instruction: Instruction, after: tuple[int, ...]) -> str:
        moves, *details = self.fields(instruction)
        fields = [f"{instruction.queue:<4} {instruction.kind:<7} {moves}".rstrip(), *details]
        if instruction.regions:
            fields.append(f"span {'/'.join(map(repr, instruction.regions))}")
        if after:
            fields.append(f"after {_commas(sorted(after))}")
        return " | ".join([*fields, f"{os.path.basename(instruction.file)}:{instruction.line}"])

    def fields(self, instruction: Instruction) -> Iterator[str]:
        if isinstance(instruction, Pass):
            yield f"{' & '.join(map(self.view, instruction.sources))} -> {self.view(instruction.target)}"
            for stage in instruction.stages:
                if isinstance(stage, stages.Contract):
                    yield from self.contract(stage)
                else:
                    yield self.stage(stage, instruction)
        elif isinstance(instruction, Transfer):
            yield from self.transfer(instruction)
        elif isinstance(instruction, Memset):
            yield f"{instruction.value!r} -> {self.view(instruction.target)}"
        elif isinstance(instruction, Setup):
            sources = "".join(f"{self.buffer(view.buffer)} " for view in instruction.needs)
            yield f"{sources}-> {self.buffer(instruction.target.buffer)}"
            yield instruction.work.value
        elif isinstance(instruction, control.For | control.Round | control.If):
            yield _opening(instruction)
        else:
            yield instruction.opened.kind if isinstance(instruction, control.End) else ""

    def transfer(self, transfer: Transfer) -> Iterator[str]:
        source, target = transfer.source, transfer.target
        yield f"{self.view(source)} -> {self.view(target)}"
        yield (
            f"read={_transfer_nest(transfer, source, transfer.source_drives)} "
            f"write={_transfer_nest(transfer, target, not transfer.source_drives)} "
            f"run={source.dtype.nbytes(transfer.run)}B"
            + (" ragged" if transfer.nest.bounds else "")
            + (" pcie" if transfer.pcie else "")
        )
        if index := transfer.index:
            yield f"index {self.view(index.view)} rows={index.rows} stride={index.stride} scale={index.scale}"
            if transfer.counts:
                yield f"prefix skips {index.skipped}"
        if transfer.parts:
            yield "parts " + ", ".join(
                f"{read.first_unit}{_plus(read.start)} -> {written.first_unit}"
                for read, written in transfer.parts
            )

    def buffer(self, buffer: Buffer, offset: Int = 0) -> str:
        moved = _plus(offset)
        # It is the host that places an argument.
        if self.addresses is None or buffer.memory not in ON_CHIP or buffer in self.names:
            name = buffer.memory.prefix if self.addresses is None else buffer.name
            return name + (f"({self.names[buffer]})" if buffer in self.names else "") + moved
        first = self.addresses[buffer]
        last = first + buffer.nbytes - 1
        text = f"{buffer.name}@{first:#07x}{moved}"
        if buffer.memory is Memory.TRF:
            half = chip.TRF_BYTES // 2
            return f"{text}({'FirstHalf' if last < half else 'SecondHalf' if first >= half else 'Full'})"
        if buffer.memory is Memory.VRF:
            bank = chip.VRF_BYTES // chip.VRF_BANKS
            return f"{text}(bank {_commas(range(first // bank, last // bank + 1))})"
        return text

    def view(self, view: View) -> str:
        shift = _plus(view.first_unit)
        return f"{self.buffer(view.buffer, view.start)} {view.dtype}[{view.space}]{shift}[{view.element}]"

    def stage(self, stage: stages.Stage, instruction: Pass) -> str:
        match stage:
            case stages.Fetch():
                access = instruction.sources[0].dtype.nbytes(stage.access)
                pair = f" interleave={stage.interleave}" if stage.interleave else ""
                return f"fetch {_stream(stage.time, stage.packet)} read={stage.nest} access={access}B{pair}"
            case stages.Lift():
                return f"{stage.dimension}_lift space=[{stage.space}] bases={stage.bases}"
            case stages.Adapt():
                zero_point = f" zero_point={stage.zero_point}" if stage.zero_point else ""
                return f"{stage.adapter} {stage.dtype}{zero_point}"
            case stages.Switch():
                return (
                    f"switch {stage.config} ring={stage.ring} space=[{stage.space}] time=[{stage.time}] "
                    f"routes=[{_routes(stage.routes)}]"
                )
            case stages.Collect():
                return f"collect {_stream(stage.time, stage.packet)}"
            case stages.Contract():
                return " | ".join(self.contract(stage))
            case stages.VectorInit():
                return "vector_init"
            case stages.Transpose():
                return f"transpose {stage.in_rows}x{stage.in_cols} {_stream(stage.time, stage.packet)}"
            case stages.Write():
                name = "commit" if instruction.kind == "pass" else instruction.kind
                access = instruction.target.dtype.nbytes(stage.access)
                return f"{name} {_stream(stage.time, stage.packet)} write={stage.nest} access={access}B"
            case _:
                return self.vector_stage(stage)

    def contract(self, stage: stages.Contract) -> Iterator[str]:
        yield (
            f"contract_outer {self.buffer(stage.weights.buffer, stage.weights.start)} lane=[{stage.lane}] "
            f"{_stream(stage.outer_time, stage.outer_packet)} read={stage.nest}"
        )
        yield f"contract_packet tree={stage.tree}"
        yield f"contract_time keep=[{stage.kept_time}] sum=[{stage.summed_time}]"
        yield f"contract_lane {stage.mode.name} {stage.dtype} {_stream(stage.time, stage.packet)}"

    def vector_stage(self, stage: vector.VectorStage) -> str:
        match stage:
            case vector.Tag():
                tests = ", ".join(f"{test.value} {number!r}" for test, number in stage.comparisons)
                return f"tag {tests or 'zero'}"
            case vector.Unzip():
                return f"unzip {stage.axis} time=[{stage.time}]"
            case vector.Apply():
                groups = "; ".join(
                    " else ".join(map(self.slot, group)) if group else "skip" for group in stage.groups
                )
                return f"{stage.operation}({groups}){_mode(stage.mode)}"
            case vector.Zip():
                return f"zip {stage.operation}{_mode(stage.mode)}"
            case vector.Convert():
                if stage.int_width is None:
                    return f"reinterpret {stage.dtype}"
                return f"convert {stage.dtype} int_width={stage.int_width}"
            case vector.StashWrite():
                return f"stash {self.buffer(stage.buffer)}"
            case vector.Regroup():
                return f"{stage.way} {_stream(stage.time, stage.packet)}"
            case vector.IntraSliceReduce():
                return f"{stage.operation} over {stage.axis} {_stream(stage.time, stage.packet)}"
            case vector.InterSliceReduce():
                return f"{stage.operation} ring={stage.ring} space=[{stage.space}] time=[{stage.time}]"

    def slot(self, slot: vector.Slot) -> str:
        operands = ", ".join(map(self.operand, slot.operands))
        return operands if slot.guard == vector.ALL_TAGS else f"{operands} if tags={slot.guard:#06x}".lstrip()

    def operand(self, operand: vector.Number | View | vector.StashRead) -> str:
        if isinstance(operand, View):
            return f"{self.buffer(operand.buffer, operand.start)} [{operand.element}]"
        return "stash" if isinstance(operand, vector.StashRead) else repr(operand)
