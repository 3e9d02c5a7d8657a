"""A kernel's dependency graph, in Graphviz's DOT."""

from __future__ import annotations

from itertools import pairwise
from typing import Any, NamedTuple

from rngd_jit.runtime import Kernel
from rngd_jit.text import printable
from rngd_jit.tools.critical_path import needs_data
from rngd_jit.tools.profile_report import clip, source
from rngd_jit.tools.profiling import Profile

_FILLS = {"dma": "#d6e6f5", "sub": "#fdebc8", "main": "#d3eedd"}
_STYLES = {"data": "solid", "memory": "dashed", "queue": "dotted", "sync": "dotted"}
_CRITICAL = ', color="#c1121f", penwidth=2.5, class="critical"'
_LABEL_COLUMNS = 40


class _Edge(NamedTuple):
    source: int
    target: int
    cause: str
    critical: bool


def _edges(profile: Profile) -> list[_Edge]:
    """Every dependency, and the order of a queue where the critical path follows it."""
    program, sync = profile.program, len(profile.program) - 1
    causes = {
        (earlier, later): "data" if needs_data(program, earlier, later) else "memory"
        for later, after in enumerate(program.after[:sync])
        for earlier in sorted(after)
    }
    awaited = {earlier for earlier, _ in causes}
    causes |= {(position, sync): "sync" for position in range(sync) if position not in awaited}
    path = {(a.position, b.position): b.cause for a, b in pairwise(profile.critical_path)}
    return [_Edge(*ends, cause, ends in path) for ends, cause in (path | causes).items()]


def _label(*lines: str) -> str:
    """Graphviz reads backslashes and HTML entities even inside quotes."""
    escapes = str.maketrans({"\\": "\\\\", '"': '\\"', "&": "&amp;"})
    return '"' + "\\n".join(clip(printable(line)).translate(escapes) for line in lines) + '"'


def graph(kernel: Kernel, model: str = "silicon") -> str:
    """The instructions and what each waits for, as DOT. The critical path is red."""
    profile = Profile(kernel, model)
    timing, critical = profile.timing, {step.position for step in profile.critical_path}
    title = _label(
        timing.kernel,
        f"{timing.cycles:,} cycles (1 GHz), {timing.ticks:,} ticks (2 GHz), {timing.model} model",
    )
    lines = [
        f"label={title}",
        r'    + "\nred: critical path; solid: data; dashed: reused memory; dotted: queue order";',
        'labelloc=t; fontname="Helvetica";',
        'node [shape=box, style="rounded,filled", fontname="Helvetica", fontsize=11];',
    ]
    for step, span in zip(profile.program, profile.spans, strict=True):
        label = _label(
            f"{span.position} {span.kind} on {span.queue}",
            f"{span.cycles:,} cycles, limit {span.limit}",
            source(span),
            *([clip("/".join(step.regions), _LABEL_COLUMNS)] if step.regions else []),
        )
        mark = _CRITICAL if span.position in critical else ""
        lines += [f"n{span.position} [label={label},", f'    fillcolor="{_FILLS[span.queue]}"{mark}];']
    for edge in _edges(profile):
        mark = _CRITICAL if edge.critical else ""
        lines.append(f"n{edge.source} -> n{edge.target} [style={_STYLES[edge.cause]}{mark}];")
    return "\n".join(["digraph kernel {", *(f"  {line}" for line in lines), "}"])


def as_json(kernel: Kernel, model: str) -> dict[str, Any]:
    profile = Profile(kernel, model)
    report = profile.as_json()
    return {key: report[key] for key in ("kernel", "model", "clocks", "cycles", "ticks", "critical_path")} | {
        "nodes": sorted(report["spans"], key=lambda span: span["position"]),
        "edges": [edge._asdict() for edge in _edges(profile)],
    }
