"""A kernel's dependency graph, in Graphviz's DOT."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from itertools import pairwise
from typing import Any

from rngd_jit.analysis.profile import KernelAnalysis
from rngd_jit.isa.control import End, For, If, Round, Sync, blocks
from rngd_jit.isa.listing import Listing
from rngd_jit.isa.program import Program
from rngd_jit.reports import exports
from rngd_jit.reports.graph_picture import FILLS, RED, STYLES, Edge, Node, svg
from rngd_jit.reports.lines import clip, source
from rngd_jit.runtime import Kernel
from rngd_jit.text import Lines, printable
from rngd_jit.timing import Model
from rngd_jit.timing.handover import needs_data
from rngd_jit.timing.report import band_text, counted

_CRITICAL = f', color="{RED}", penwidth=2.5, class="critical"'
_KEY = "red: critical path; solid: data; dashed: reused memory; dotted: queue order"
_LABEL_COLUMNS = 40


class _Dot(Lines):
    """DOT, which Jupyter shows as a picture."""

    drawing: tuple[list[str], list[Node], list[Edge]]

    def _repr_svg_(self) -> str:
        return svg(*self.drawing)


def _edges(profile: KernelAnalysis) -> list[Edge]:
    """Every dependency and barrier, and the order of a queue where the critical path follows it."""
    steps, after = profile.program.instructions, profile.program.after
    causes: dict[tuple[int, int], str] = {}
    opened, closed = {}, {}
    for first, last, _ in blocks(steps):
        for later in range(first, last):
            opened[later], closed[later] = first - 1, last
            for earlier in after[later]:
                causes[earlier, later] = "data" if needs_data(steps[earlier], steps[later]) else "memory"
        opened[last] = first - 1
        causes |= {(at, last): "sync" if isinstance(steps[last], Sync) else "barrier" for at in after[last]}
        causes |= {(first - 1, at): "barrier" for at in range(first, last + 1) if first and not after[at]}
    path: dict[tuple[int, int], str] = {}
    for a, b in pairwise(profile.critical_path):
        through = (a.position, closed[a.position]), (opened[b.position], b.position)
        path |= dict.fromkeys(through if b.cause == "barrier" else [(a.position, b.position)], b.cause)
    return [Edge(*ends, cause, ends in path) for ends, cause in (path | causes).items()]


def _label(*lines: str) -> str:
    """Graphviz reads backslashes and HTML entities even inside quotes."""
    escapes = str.maketrans({"\\": "\\\\", '"': '\\"', "&": "&amp;"})
    return '"' + "\\n".join(clip(printable(line)).translate(escapes) for line in lines) + '"'


def _nodes(profile: KernelAnalysis) -> Iterator[Node]:
    critical, listing = {step.position for step in profile.critical_path}, Listing(profile.program.trace)
    for position, step in enumerate(profile.program):
        title, detail = f"{position} {step.kind} on {step.queue}", "never runs"
        if issue := profile.issues.get(position):
            title, span = counted(title, issue.times), issue.first
            detail = f"{span.cycles:,} cycles, limit {span.limit}"
        elif step.queue == "core":
            title, detail = f"{position} {step.kind}", next(listing.fields(step))
        regions = [clip("/".join(step.regions), _LABEL_COLUMNS)] if step.regions else []
        yield Node(step.queue, [title, detail, source(step.location), *regions], position in critical)


def _statements(program: Program, nodes: list[Node], edges: list[Edge]) -> Iterator[str]:
    """A loop or a branch is a box around its instructions."""
    for position, (step, node) in enumerate(zip(program, nodes, strict=True)):
        if isinstance(step, For | Round | If):
            yield f'subgraph cluster_{position} {{ label=""; style="rounded,dashed";'
        yield f"n{position} [label={_label(*node.lines)},"
        yield f'    fillcolor="{FILLS[node.queue]}"{_CRITICAL if node.critical else ""}];'
        if isinstance(step, End):
            yield "}"
    for edge in edges:
        mark = _CRITICAL if edge.critical else ""
        yield f"n{edge.source} -> n{edge.target} [style={STYLES[edge.cause]}{mark}];"


def graph(kernel: Kernel, model: str | Model = "silicon", scalars: Mapping[str, int] | None = None) -> str:
    """The instructions and what each waits for, as DOT, which Jupyter draws. The critical path is red."""
    profile = KernelAnalysis(kernel, model, scalars)
    timing, nodes, edges = profile.timing, list(_nodes(profile)), _edges(profile)
    totals = f"{timing.cycles:,} cycles (1 GHz), {timing.ticks:,} ticks (2 GHz), {timing.model} model"
    band = f"band: {band_text(timing)}"
    lines = [
        f"label={_label(timing.kernel, totals)}",
        rf'    + "\n{band}"',
        rf'    + "\n{_KEY}";',
        'labelloc=t; fontname="Helvetica";',
        'node [shape=box, style="rounded,filled", fontname="Helvetica", fontsize=11];',
        *_statements(profile.program, nodes, edges),
    ]
    dot = _Dot("\n".join(["digraph kernel {", *(f"  {line}" for line in lines), "}"]))
    dot.drawing = [timing.kernel, totals, band, _KEY], nodes, edges
    return dot


def as_json(kernel: Kernel, model: str | Model, scalars: Mapping[str, int] | None = None) -> dict[str, Any]:
    """An instruction in a loop is one node: its first span, with the `times` that it runs."""
    profile = KernelAnalysis(kernel, model, scalars)
    report, issues = exports.as_json(profile), profile.issues
    totals = "kernel", "model", "clocks", "cycles", "ticks", "band", "critical_path"
    return {key: report[key] for key in totals} | {
        "nodes": [
            exports.span_fields(issues[at].first) | {"times": issues[at].times}
            if at in issues
            else {"position": at, "kind": step.kind, "queue": step.queue, **step.location._asdict()}
            for at, step in enumerate(profile.program)
        ],
        "edges": [edge._asdict() for edge in _edges(profile)],
    }
