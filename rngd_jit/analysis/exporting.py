"""A kernel's modelled run as a `Schedule`, in which each field means what it does in the vendor's."""

from __future__ import annotations

import linecache
import re
from bisect import bisect_right
from collections.abc import Iterable
from functools import cache
from itertools import count

from rngd_jit import chip
from rngd_jit.analysis.profile import KernelAnalysis, hbm_traffic
from rngd_jit.isa.instructions import Instruction, Transfer
from rngd_jit.isa.memory import Buffer, Memory, View
from rngd_jit.mapping import Mapping, Padding, last_operation
from rngd_jit.origin import Site, blamed
from rngd_jit.sdk import schedule
from rngd_jit.sdk.schedule import Operation, Schedule, Tensor
from rngd_jit.timing import Span

_MOVES = {"store": "DmaStore", "gather": "DmaGather", "scatter": "DmaScatter", "to_spm": "DmaDtoSpm"}
_TRF_HALF = chip.TRF_BYTES // 2
_BINDING = re.compile(r"\s*(?:return |(?:let (?:mut )?)?(?P<name>\w+)(?:: .*?)? =(?: \($| |$))?")
"""What stands before a chain of calls in a line of Python or Rust."""


def _chain(site: Site) -> tuple[str | None, str]:
    """The variable that is bound to it, and its description."""
    first, *others = site.text.split("\n")
    binding = _BINDING.match(first)
    assert binding
    opening = _BINDING.fullmatch(linecache.getline(site.file, site.first - 1).rstrip())
    text = "\n".join(line.strip() for line in (first[binding.end() :], *others)).removesuffix(";")
    name = binding["name"] or (opening["name"] if opening else None)
    return name, f"--> {site.file}:{site.first}:{binding.end() + 1}\n\n{text}"


def _site(step: Instruction) -> Site:
    return blamed(step.stack) if step.stack else Site(step.file, step.line, step.line, step.line)


def _parts(mapping: Mapping, sizes: tuple[int, ...]) -> list[Mapping]:
    """As the author wrote them, or else cut so that all but the first have these sizes."""
    sign, *parts = last_operation(mapping) or ("",)
    if sign == "," and len(parts) == len(sizes) + 1:
        return parts
    parts = [mapping]
    for size in reversed(sizes):
        parts[:1] = parts[0].split(size)
    return parts


def _shape(view: View, topology: chip.Topology) -> str:
    space = _parts(view.space, (topology.clusters_per_chip, topology.slices_per_cluster))
    parts = dict(zip(("Chip", "Cluster", "Slice"), space, strict=True))
    if view.buffer.memory is Memory.TRF:
        parts["Lane"], parts["Element"] = _parts(view.element, (view.element.size,))
    else:
        parts["Element"] = view.element
    texts = (f"{name}: ({part})" if "," in str(part) else f"{name}: {part}" for name, part in parts.items())
    return f"MappingShape[{', '.join(texts)}]"


class _Export:
    def __init__(self, profile: KernelAnalysis) -> None:
        self.profile, self.program, self.chain = profile, profile.program, cache(_chain)
        self.lives = list(profile.lives(range(len(profile.timing.clusters))))
        """A tensor's id is its place here. One that is made in a loop is a new tensor in each round."""
        self.ids: dict[Buffer, list[tuple[int, int]]] = {}
        for at, (buffer, begin, _) in enumerate(self.lives):
            self.ids.setdefault(buffer, []).append((begin, at))
        unlisted = count(len(self.lives))
        self.views: dict[Buffer, View] = {}
        self.names: dict[Buffer, str] = {}
        steps = self.program.trace.instructions
        last_links = {(site.file, site.first): step.form for step in steps for site in [_site(step)]}
        for step in steps:
            for view in step.writes + step.reads:
                if view.buffer not in self.ids:
                    self.ids[view.buffer] = [(0, next(unlisted))]
                if not any(term.kind is Padding.Bottom for term in view.terms):  # which a tile has
                    self.views.setdefault(view.buffer, view)
            site = _site(step)
            if step.writes and last_links[site.file, site.first] == step.form:
                self.names.setdefault(step.writes[0].buffer, self.chain(site)[0] or "")

    def _ids(self, buffers: Iterable[Buffer], span: Span) -> tuple[int, ...]:
        lives = (self.ids[buffer] for buffer in dict.fromkeys(buffers) if buffer in self.ids)
        return tuple(each[bisect_right(each, span.begin, key=lambda life: life[0]) - 1][1] for each in lives)

    def operation(self, span: Span) -> Operation:
        step = self.program.instructions[span.position]
        if span.kind == "sync":
            return Operation(
                f"ExplicitSync({span.position})", "Core", ("PeCore",), span.begin, span.end, (), (), "", 0.0
            )
        written = [view.buffer for view in step.writes]
        read = [view.buffer for view in step.reads] + [each for each in step.buffers if each not in written]
        return Operation(
            str(span.position),
            _type(step),
            tuple(schedule.CONTEXTS[queue] for queue in span.queues),
            span.begin,
            span.end,
            self._ids(read, span),
            self._ids(written, span),
            "" if span.kind == "setup" else self.chain(_site(step))[1],
            self._util(step, span),
        )

    def _util(self, step: Instruction, span: Span) -> float:
        """The vendor gives a copy none, even within HBM."""
        nbytes = 0 if span.kind == "copy" else hbm_traffic(step) // self.program.trace.topology.chips
        return -(-nbytes // schedule.PEAK_HBM_BYTES_PER_CYCLE) / span.cycles

    def tensor(self, at: int) -> Tensor:
        buffer, begin, end = self.lives[at]
        first = self.program.addresses[buffer]
        last = first + buffer.nbytes
        if buffer.memory is Memory.TRF:
            first, last = first - first % _TRF_HALF, last + -last % _TRF_HALF
        view = self.views.get(buffer)
        holders = schedule.SLICES // (chip.SLICES_PER_PE if buffer.memory is Memory.SPM else 1)
        return Tensor(
            at,
            self.names.get(buffer) or buffer.name,
            schedule.BUFFER_TYPES[buffer.memory.name],
            begin,
            end,
            first * holders,
            (last - first) * holders,
            _shape(view, self.program.trace.topology) if view else "",
        )


def _type(step: Instruction) -> str:
    if step.queue != "dma":
        return step.queue.capitalize()
    if isinstance(step, Transfer) and step.kind == "copy":
        return "DmaDtod" if step.source.buffer.memory is Memory.HBM else "DmaStos"
    return _MOVES.get(step.kind, "DmaLoad")


def schedule_of(profile: KernelAnalysis) -> Schedule:
    """An operation for each span, in the order of `Timing.spans`."""
    export = _Export(profile)
    operations = tuple(map(export.operation, profile.timing.spans))
    return Schedule(operations, tuple(map(export.tensor, range(len(export.lives)))))
