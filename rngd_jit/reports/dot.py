"""A kernel's dependency graph, in Graphviz's DOT."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from itertools import pairwise
from typing import Any, NamedTuple

from rngd_jit.analysis.profile import KernelAnalysis
from rngd_jit.isa.control import End, For, If, Round, Sync, blocks
from rngd_jit.isa.listing import Listing
from rngd_jit.reports import exports
from rngd_jit.reports.lines import clip, source
from rngd_jit.runtime import Kernel
from rngd_jit.text import printable
from rngd_jit.timing.handover import needs_data
from rngd_jit.timing.report import band_text, counted

_FILLS = {"dma": "#d6e6f5", "sub": "#fdebc8", "main": "#d3eedd", "core": "#eeeeee"}
_STYLES = {"data": "solid", "memory": "dashed", "queue": "dotted", "sync": "dotted", "barrier": "dotted"}
_CRITICAL = ', color="#c1121f", penwidth=2.5, class="critical"'
_LABEL_COLUMNS = 40


class _Edge(NamedTuple):
    source: int
    target: int
    cause: str
    critical: bool


def _edges(profile: KernelAnalysis) -> list[_Edge]:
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
    return [_Edge(*ends, cause, ends in path) for ends, cause in (path | causes).items()]


def _label(*lines: str) -> str:
    """Graphviz reads backslashes and HTML entities even inside quotes."""
    escapes = str.maketrans({"\\": "\\\\", '"': '\\"', "&": "&amp;"})
    return '"' + "\\n".join(clip(printable(line)).translate(escapes) for line in lines) + '"'


def _nodes(profile: KernelAnalysis) -> Iterator[str]:
    """A loop or a branch is a box around its instructions."""
    critical, listing = {step.position for step in profile.critical_path}, Listing(profile.program.trace)
    for position, step in enumerate(profile.program):
        title, detail = f"{position} {step.kind} on {step.queue}", "never runs"
        if issue := profile.issues.get(position):
            title, span = counted(title, issue.times), issue.first
            detail = f"{span.cycles:,} cycles, limit {span.limit}"
        elif step.queue == "core":
            title, detail = f"{position} {step.kind}", next(listing.fields(step))
        if isinstance(step, For | Round | If):
            yield f'subgraph cluster_{position} {{ label=""; style="rounded,dashed";'
        regions = [clip("/".join(step.regions), _LABEL_COLUMNS)] if step.regions else []
        yield f"n{position} [label={_label(title, detail, source(step.location), *regions)},"
        yield f'    fillcolor="{_FILLS[step.queue]}"{_CRITICAL if position in critical else ""}];'
        if isinstance(step, End):
            yield "}"


def graph(kernel: Kernel, model: str = "silicon", scalars: Mapping[str, int] | None = None) -> str:
    """The instructions and what each waits for, as DOT. The critical path is red."""
    profile = KernelAnalysis(kernel, model, scalars)
    timing = profile.timing
    title = _label(
        timing.kernel,
        f"{timing.cycles:,} cycles (1 GHz), {timing.ticks:,} ticks (2 GHz), {timing.model} model",
    )
    lines = [
        f"label={title}",
        rf'    + "\nband: {band_text(timing)}"',
        r'    + "\nred: critical path; solid: data; dashed: reused memory; dotted: queue order";',
        'labelloc=t; fontname="Helvetica";',
        'node [shape=box, style="rounded,filled", fontname="Helvetica", fontsize=11];',
        *_nodes(profile),
    ]
    for edge in _edges(profile):
        mark = _CRITICAL if edge.critical else ""
        lines.append(f"n{edge.source} -> n{edge.target} [style={_STYLES[edge.cause]}{mark}];")
    return "\n".join(["digraph kernel {", *(f"  {line}" for line in lines), "}"])


def as_json(kernel: Kernel, model: str, scalars: Mapping[str, int] | None = None) -> dict[str, Any]:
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
