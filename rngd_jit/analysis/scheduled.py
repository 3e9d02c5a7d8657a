"""A schedule of the vendor's as a `Timing`, and its profile."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cached_property, partial
from operator import itemgetter

import attrs
import numpy as np

from rngd_jit.analysis.dataflow import Work, work_of
from rngd_jit.analysis.profile import Analysis, Roofline
from rngd_jit.analysis.waiting import critical_path
from rngd_jit.errors import Location
from rngd_jit.isa.memory import IN_A_SLICE
from rngd_jit.sdk.schedule import BUFFER_TYPES, PEAK_HBM_BYTES_PER_CYCLE, Schedule, Tensor
from rngd_jit.text import printable
from rngd_jit.timing import ClusterCounter, Span, Timing
from rngd_jit.timing.spans import Deferred
from rngd_jit.timing.work import QUEUES


@attrs.frozen(kw_only=True, repr=False)
class Scheduled(Timing):
    """The compiler's own cycles. It has one timeline, as cluster 0, and says nothing of MACs or limits."""

    _schedule: Schedule = attrs.field(eq=False)


def _location(work: Work) -> Location:
    file, line = work.operation.source[0]
    return Location(printable(file), line)


def _span(work: Work) -> Span:
    begin, end, (file, line) = work.operation.begin, work.operation.end, _location(work)
    return Span(
        position=work.position,
        kind=work.kind,
        queue=work.queues[0],
        queues=work.queues,
        begin=begin,
        end=end,
        clusters={0: (begin, end)},
        file=file,
        line=line,
        macs=0,
        mac_per_ns_per_slice=0.0,
        bounds={"unknown": end - begin},
        advice=None,
    )


def timing_of(schedule: Schedule, name: str) -> Scheduled:
    work = work_of(schedule)
    spans = sorted(map(_span, work), key=lambda span: span.begin)
    return Scheduled(
        kernel=printable(name),
        model="compiler",
        cycles=max(operation.end for operation in schedule.operations),
        macs=0,
        clusters=(ClusterCounter(max((span.end for span in spans if span.queue != "core"), default=0)),),
        busy={queue: sum(span.cycles for span in spans if queue in span.queues) for queue in QUEUES},
        spans=tuple(spans),
        regions={},
        path=Deferred(partial(critical_path, work)),
        schedule=schedule,
    )


def _coverage(tensors: Sequence[Tensor]) -> Iterator[tuple[int, int]]:
    """The bytes in use after each change. A view is a tensor at its parent's address, so sizes do not add."""
    edges = sorted({edge for t in tensors for edge in (t.address, t.address + t.size)})
    places, widths = {edge: at for at, edge in enumerate(edges)}, np.diff(edges)
    users, covered = np.zeros(len(widths), np.int64), 0
    changes = [(t.begin, 1, t) for t in tensors] + [(t.end, -1, t) for t in tensors]
    for cycle, sign, tensor in sorted(changes, key=itemgetter(0)):
        part = slice(places[tensor.address], places[tensor.address + tensor.size])
        covered += sign * int(widths[part][users[part] == (sign < 0)].sum())
        users[part] += sign
        yield cycle, covered


class ScheduleAnalysis(Analysis):
    """Source text comes from the file alone: the paths that it names are never opened."""

    is_modelled = False

    def __init__(self, timing: Scheduled) -> None:
        super().__init__(timing)
        self.contents = timing._schedule
        self.work = work_of(self.contents)

    @property
    def title(self) -> str:
        return "schedule file"

    @property
    def cluster_names(self) -> list[str]:
        return ["device"]

    def index(self, position: int) -> str:
        return self.contents.operations[position].name

    def utilisation(self, position: int) -> float:
        """A DMA's share of HBM's peak."""
        operation = self.contents.operations[position]
        return operation.util if operation.tpe.startswith("Dma") else 0.0

    @cached_property
    def _texts(self) -> dict[Location, str]:
        return {_location(work): " ".join(work.operation.source[1].split()) for work in self.work}

    def text(self, location: Location) -> str:
        return self._texts[location].replace(" .", ".") if location.line else ""

    def details(self, span: Span) -> dict[str, object]:
        operation = self.contents.operations[span.position]
        return {"index": operation.name, "text": operation.source[1], "util": operation.util}

    @cached_property
    def roofline(self) -> Roofline:
        """The bytes are read off each DMA's `util`, which rounds them up to a cycle's worth."""
        cycles = sum(round(self.utilisation(span.position) * span.cycles) for span in self.spans)
        return Roofline(0, cycles * PEAK_HBM_BYTES_PER_CYCLE, 0.0, PEAK_HBM_BYTES_PER_CYCLE)

    def _claims(self, cluster: int) -> Iterator[tuple[str, int, int]]:
        for memory in (each.name for each in IN_A_SLICE):
            held, kind = 0, BUFFER_TYPES[memory]
            for cycle, covered in _coverage([t for t in self.contents.tensors if t.buffer_type == kind]):
                yield memory, cycle, covered // self.contents.slices - held
                held = covered // self.contents.slices

    @cached_property
    def peaks(self) -> dict[str, dict[str, int]]:
        uses, found = self.memory(0), {}
        for memory in IN_A_SLICE:
            kind = BUFFER_TYPES[memory.name]
            top = max((t.address + t.size for t in self.contents.tensors if t.buffer_type == kind), default=0)
            found[memory.name] = {
                "peak": max(held for _, held in uses[memory.name]),
                "top": top // self.contents.slices,
                "size": memory.capacity,
            }
        return found
