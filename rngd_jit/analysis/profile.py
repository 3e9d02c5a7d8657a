"""Where a kernel's cycles and memory go."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from itertools import accumulate
from typing import NamedTuple, Self

from rngd_jit import chip
from rngd_jit.analysis.memory import peaks
from rngd_jit.errors import ArgumentError, CapacityError, Location
from rngd_jit.isa.control import For, Round, blocks
from rngd_jit.isa.instructions import Instruction, Pass, Transfer
from rngd_jit.isa.memory import IN_A_SLICE, ON_CHIP, Buffer, Memory
from rngd_jit.isa.program import Program
from rngd_jit.isa.rounds import Rounds
from rngd_jit.isa.stages import Contract
from rngd_jit.runtime import Kernel
from rngd_jit.timing import MODELS, Model, Span, Timing, model_named
from rngd_jit.timing.spans import Issue, Loop, Region, Step, folded
from rngd_jit.timing.work import QUEUES

MAX_SPANS = 1 << 19
"""The instructions executed that a report can be made from. Each takes about a kilobyte."""


def program_of(kernel: Kernel) -> Program:
    if not isinstance(kernel, Kernel):
        raise ArgumentError(
            f"this takes a kernel, not a {type(kernel).__name__}: pass a function decorated with @device(), "
            "or call the factory that returns one"
        )
    return kernel.trace()


def reportable(kernel: Kernel, model: str | Model, scalars: Mapping[str, int] | None) -> Timing:
    """Its estimate, if there are not too many spans to read them all."""
    program, timing = program_of(kernel), kernel.estimate(model, scalars)
    if len(timing.spans) > MAX_SPANS:
        raise CapacityError(
            f"{timing.kernel} executes {len(timing.spans):,} instructions, and the limit for a report is "
            f"{MAX_SPANS:,}; work on larger tiles, or fewer. Its estimate() has no such limit, and is "
            f"{timing.cycles:,} cycles ({timing.model} model)",
            program.instructions[-1].location,
        )
    return timing


class Line(NamedTuple):
    """The instructions that one line of source issued."""

    location: Location
    """Its `file` and `line`."""
    instructions: int
    """How many ran, counting each round of a loop."""
    cycles: int
    """The sum of their cycles."""
    critical_cycles: int
    """Those on the critical path, with the waits ahead of them."""


class Roofline(NamedTuple):
    """What a kernel asks of the whole device, and the most that the device can do."""

    macs: int
    """As `Timing.macs`."""
    hbm_bytes: int
    """Read and written by DMA; a byte that is replicated counts each time."""
    peak_mac_per_ns: float
    """For the kernel's mix of types; 0 if it has no contraction."""
    peak_hbm_bytes_per_ns: float
    """The bandwidth of all its chips' HBM."""

    def roof(self, cycles: int) -> tuple[str, float]:
        """`MAC` or `HBM`, whichever alone would take longer, and the share of it that such a run reaches."""
        multiplying = self.macs / self.peak_mac_per_ns if self.macs else 0.0
        moving = self.hbm_bytes / self.peak_hbm_bytes_per_ns
        return "MAC" if multiplying > moving else "HBM", max(multiplying, moving) / cycles


def hbm_traffic(step: Instruction) -> int:
    """The bytes that it reads and writes there."""
    if not isinstance(step, Transfer):
        return 0
    sides = sum(view.buffer.memory is Memory.HBM for view in (step.source, step.target))
    return sides * max(1, len(step.parts)) * step.source.dtype.nbytes(step.issued.size)


class Analysis(ABC):
    """The figures of a profile, whether its timeline is a model's or comes from a file."""

    is_modelled = True
    """Whether it knows its MACs, and what limits each instruction."""

    def __init__(self, timing: Timing) -> None:
        self.timing = timing
        """The timeline that it describes."""

    @cached_property
    def spans(self) -> list[Span]:
        """In the program's order. An instruction in a loop has one for each round."""
        return sorted(self.timing.spans, key=lambda span: span.position)

    @property
    def title(self) -> str:
        """Where the cycles come from."""
        return f"{self.timing.model} model"

    @property
    def cluster_names(self) -> list[str]:
        return [f"cluster {at}" for at in range(len(self.timing.clusters))]

    def index(self, position: int) -> str:
        """What an instruction is called in its listing or its file."""
        return str(position)

    def text(self, location: Location) -> str:
        """Of one of `lines`."""
        return location.text

    @abstractmethod
    def details(self, span: Span) -> dict[str, object]:
        """What is known of its instruction, beyond the span's own fields."""

    @cached_property
    @abstractmethod
    def roofline(self) -> Roofline:
        """Its MACs and HBM traffic, against the device's peaks."""

    @cached_property
    @abstractmethod
    def peaks(self) -> dict[str, dict[str, int]]:
        """For each memory on the chip: its `peak` of live bytes, the `top` of its highest buffer, and its
        `size`."""

    @abstractmethod
    def _claims(self, cluster: int) -> Iterator[tuple[str, int, int]]:
        """A memory, a cycle, and the bytes of each slice that are taken then; if negative, freed."""

    @cached_property
    def models(self) -> dict[str, Self]:
        return {self.timing.model: self}

    @cached_property
    def loops(self) -> dict[Loop, Region]:
        return {}

    @cached_property
    def used_queues(self) -> tuple[str, ...]:
        """`core` is among them only if a span runs there."""
        return tuple(dict.fromkeys((*QUEUES, *(span.queue for span in self.spans))))

    @cached_property
    def issues(self) -> dict[int, Issue]:
        """By position, each instruction that runs, with all of its rounds."""
        return {issue.first.position: issue for issue in folded(self.spans)}

    @cached_property
    def critical_path(self) -> tuple[Step, ...]:
        """The instructions that hold the kernel up, from the launch to the final sync."""
        return tuple(self.timing._path)

    @cached_property
    def lines(self) -> list[Line]:
        """Those that hold the kernel up longest come first."""
        critical: Counter[int] = Counter()
        for step in self.critical_path:
            critical[step.position] += step.wait + step.cycles
        lines: dict[Location, Line] = {}
        for span, times, cycles in self.issues.values():
            at = Location(span.file, span.line)
            _, instructions, spent, held = lines.get(at, (at, 0, 0, 0))
            lines[at] = Line(at, instructions + times, spent + cycles, held + critical[span.position])
        return sorted(lines.values(), key=lambda line: (-line.critical_cycles, -line.cycles))

    @property
    def queues(self) -> list[tuple[str, ...]]:
        """All that each of `spans` occupies."""
        return [span.queues for span in self.spans]

    def memory(self, cluster: int) -> dict[str, list[tuple[int, int]]]:
        """For DM, TRF, VRF and any SPM: each cycle at which the use changes, and the bytes from then on."""
        unused = Counter({0: 0, self.timing.cycles: 0})
        changes = {memory.name: unused.copy() for memory in IN_A_SLICE}
        for name, cycle, nbytes in self._claims(cluster):
            changes.setdefault(name, unused.copy())[cycle] += nbytes
        return {
            name: list(zip(sorted(moves), accumulate(moves[time] for time in sorted(moves)), strict=True))
            for name, moves in changes.items()
        }


class KernelAnalysis(Analysis):
    """A kernel under a model."""

    def __init__(
        self, kernel: Kernel, model: str | Model = "silicon", scalars: Mapping[str, int] | None = None
    ) -> None:
        self.program = program_of(kernel)
        """The kernel's instructions."""
        super().__init__(reportable(kernel, model, scalars))
        self._kernel, self._model, self._scalars = kernel, model_named(model), scalars

    def details(self, span: Span) -> dict[str, object]:
        step = self.program.instructions[span.position]
        return {"text": step.location.text, "spans": list(step.regions)}

    @cached_property
    def peaks(self) -> dict[str, dict[str, int]]:
        return peaks(self.program)

    def _claims(self, cluster: int) -> Iterator[tuple[str, int, int]]:
        for buffer, begin, end in self.lives([cluster]):
            yield buffer.memory.name, begin, buffer.nbytes
            yield buffer.memory.name, end, -buffer.nbytes

    @cached_property
    def models(self) -> dict[str, Self]:
        """The same kernel under each model. A user's own takes the place of the one that it was made from."""
        own, found = self._model, {}
        for stock in MODELS.values():
            if stock.predicts == own.predicts or stock.name == own.name:
                found[own.name] = self
            else:
                found[stock.name] = type(self)(self._kernel, stock, self._scalars)
        return found | {own.name: self}

    def _sparse_traffic(self, position: int) -> int:
        """Of all rounds of a gather whose prefix may differ in each."""
        step = self.program.instructions[position]
        block = next(each for each in blocks(self.program.instructions) if position <= each.last)
        skipped = Rounds(self._scalars or {}, if_unknown=True).within(block.scope).values(*step.counts)

        def traffic(count: int) -> int:
            return hbm_traffic(step.counted(lambda _: count))

        return sum(times * traffic(count) for count, times in Counter(skipped.tolist()).items())

    @cached_property
    def roofline(self) -> Roofline:
        topology, model = self.program.trace.topology, self._model
        moved, ideal_cycles = 0, 0.0
        for span, times, _ in self.issues.values():
            step = self.program.instructions[span.position]
            moved += self._sparse_traffic(span.position) if step.counts else times * hbm_traffic(step)
            if isinstance(step, Pass) and (contract := step.stage(Contract)):
                width = contract.weights.dtype.elements(2 * chip.FLIT_BYTES)
                ideal_cycles += times * span.macs / (topology.slices * chip.LANES * width)
        macs = self.timing.macs
        bandwidth = min(model.hbm_bytes_per_cycle, topology.pes * model.engine_bytes_per_cycle)
        return Roofline(macs, moved, macs / ideal_cycles if macs else 0.0, topology.chips * bandwidth)

    @cached_property
    def _around(self) -> list[list[For | Round]]:
        """By position, the loops around an instruction, outermost first."""
        return [
            loops
            for first, last, around in blocks(self.program.instructions)
            for loops in [[each for each in around if isinstance(each, For | Round)]] * (last + 1 - first)
        ]

    @cached_property
    def loops(self) -> dict[Loop, Region]:
        """Each rolled loop that does any work, from the start of its first instruction to its last's end."""
        found: dict[object, Region] = {}
        for span in self.spans:
            for loop in self._around[span.position]:
                old = found.get(key := self._identity(loop.number), span)
                found[key] = Region(begin=min(old.begin, span.begin), end=max(old.end, span.end))
        keys = {loop: self._identity(loop.position) for loop in self.timing._loops}
        return {loop: found[key] for loop, key in keys.items() if key in found}

    def _identity(self, position: int) -> object:
        """The written-out rounds of one loop count together."""
        opening = self.program.instructions[position]
        return opening.stack if isinstance(opening, Round) else opening

    def lives(self, clusters: Iterable[int]) -> Iterator[tuple[Buffer, int, int]]:
        """As `lifetimes`, but a buffer that is made in a loop has a life in each round."""
        lives: dict[Buffer, tuple[int, int, list[object]]] = {}
        wanted = set(clusters)
        for span in self.timing.spans:
            if not (times := [when for at, when in span.clusters.items() if at in wanted]):
                continue
            step, begin, end = (
                self.program.instructions[span.position],
                min(times)[0],
                max(t[1] for t in times),
            )
            for buffer in dict.fromkeys(b for b in step.buffers if b.memory in ON_CHIP):
                # A loop that holds it is one user, however many rounds it has.
                user = next((loop for loop in self._around[span.position] if buffer in loop.held), step)
                first, last, users = lives.get(buffer) or (begin, end, [])
                if user is step or user not in users[-1:]:
                    if self._around[span.position] and user in users:
                        yield buffer, first, last
                        first, last, users = begin, end, []
                    users.append(user)
                lives[buffer] = min(first, begin), max(last, end), users
        found = {buffer: (first, last) for buffer, (first, last, _) in lives.items()} | self._resident
        yield from ((buffer, *life) for buffer, life in found.items())

    @property
    def _resident(self) -> dict[Buffer, tuple[int, int]]:
        """The arguments that stay in DM, and so live throughout."""
        given = (parameter.view.buffer for parameter in self.program.trace.parameters)
        return {buffer: (0, self.timing.cycles) for buffer in given if buffer.memory in ON_CHIP}

    def lifetimes(self, clusters: Iterable[int]) -> dict[Buffer, tuple[int, int]]:
        """The cycles from each on-chip buffer's first use in these clusters to the end of its last."""
        wanted = set(clusters)
        lives: dict[Buffer, tuple[int, int]] = {}
        for span in self.spans:
            step = self.program.instructions[span.position]
            for begin, end in (when for at, when in span.clusters.items() if at in wanted):
                for buffer in (b for b in step.buffers if b.memory in ON_CHIP):
                    first, last = lives.get(buffer, (begin, end))
                    lives[buffer] = min(first, begin), max(last, end)
        return lives | self._resident
