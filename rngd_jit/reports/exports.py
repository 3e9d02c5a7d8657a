"""A profile as JSON for scripts, and as a Chrome trace."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import attrs

from rngd_jit.analysis.profile import Analysis
from rngd_jit.chip import TICKS_PER_CYCLE
from rngd_jit.timing import Region, Span, Timing

_CLOCKS = {"cycle_ns": 1, "tick_ns": 1 / TICKS_PER_CYCLE}
_CYCLES_PER_MICROSECOND = 1000


def _clocked(cycles: int) -> dict[str, int]:
    return {"cycles": cycles, "ticks": cycles * TICKS_PER_CYCLE}


def _region(region: Region) -> dict[str, Any]:
    return attrs.asdict(region, filter=lambda field, _: not field.name.startswith("_")) | _clocked(
        region.cycles
    )


def span_fields(span: Span) -> dict[str, Any]:
    clusters = {str(at): list(when) for at, when in span.clusters.items()}
    return _region(span) | {"clusters": clusters, "limit": span.limit}


def _totals(timing: Timing) -> dict[str, Any]:
    return _clocked(timing.cycles) | {
        "band": list(timing.band),
        "macs": timing.macs,
        "mac_per_ns": timing.mac_per_ns,
        "clusters": [_clocked(counter.cycles) for counter in timing.clusters],
        "busy": dict(timing.busy),
    }


def as_json(profile: Analysis) -> dict[str, Any]:
    timing = profile.timing
    return {
        "kernel": timing.kernel,
        "model": timing.model,
        "clocks": dict(_CLOCKS),
        **_totals(timing),
        "spans": [span_fields(span) for span in timing.spans],
        "regions": {name: _region(region) for name, region in timing.regions.items()},
        "loops": [loop._asdict() for loop in timing._loops],
        "lines": [
            line.location._asdict()
            | _clocked(line.cycles)
            | {"instructions": line.instructions, "critical_cycles": line.critical_cycles}
            for line in profile.lines
        ],
        "critical_path": [step._asdict() | _clocked(step.cycles) for step in profile.critical_path],
        "memory": profile.peaks,
        "roofline": profile.roofline._asdict()
        | dict(zip(("roof", "share_of_roof"), profile.roofline.roof(timing.cycles), strict=True)),
        "models": {name: _totals(other.timing) for name, other in profile.models.items()},
    }


def _slice(name: str, process: int, track: int, begin: int, end: int) -> dict[str, Any]:
    when = {"ts": begin / _CYCLES_PER_MICROSECOND, "dur": (end - begin) / _CYCLES_PER_MICROSECOND}
    return {"ph": "X", "name": name, "pid": process, "tid": track, **when, "args": _clocked(end - begin)}


def _names(process: int, name: str, tracks: dict[int, str]) -> Iterator[dict[str, Any]]:
    yield {"ph": "M", "name": "process_name", "pid": process, "args": {"name": name}}
    for track, title in tracks.items():
        yield {"ph": "M", "name": "thread_name", "pid": process, "tid": track, "args": {"name": title}}


def _events(profile: Analysis) -> Iterator[dict[str, Any]]:
    """A cluster is a process and a queue a thread. Perfetto wants thread ids unique, and reserves id 0."""
    clusters, queues = len(profile.timing.clusters), profile.used_queues
    tracks = {key: n for n, key in enumerate(((at, q) for at in range(clusters) for q in queues), 100)}
    for at, name in enumerate(profile.cluster_names):
        yield from _names(at + 1, name, {tracks[at, queue]: queue for queue in queues})
        for memory, changes in profile.memory(at).items():
            for time, held in changes:
                when = {"pid": at + 1, "ts": time / _CYCLES_PER_MICROSECOND}
                yield {"ph": "C", "name": memory, **when, "args": {"bytes a slice": held}}
    critical = {(step.position, step.cluster, step.begin) for step in profile.critical_path}
    for span in profile.spans:
        details = {
            "position": span.position,
            "source": f"{span.file}:{span.line}",
            **profile.details(span),
            "limit": span.limit,
            "bounds": dict(span.bounds),
            "macs": span.macs,
            "advice": span.advice or "",
            "has_evidence": span.has_evidence,
            "critical": any(
                (span.position, at, begin) in critical for at, (begin, _) in span.clusters.items()
            ),
        }
        for at, (begin, end) in span.clusters.items():
            for queue in span.queues:
                event = _slice(span.kind, at + 1, tracks[at, queue], begin, end)
                yield event | {"cat": queue, "args": event["args"] | details}
    # Labels may overlap without nesting, which one track cannot show.
    labels = dict(enumerate(profile.timing.regions, max(tracks.values()) + 1))
    if labels:
        yield from _names(clusters + 1, "ctx.span", labels)
    for track, label in labels.items():
        region = profile.timing.regions[label]
        yield _slice(label, clusters + 1, track, region.begin, region.end) | {"cat": "span"}


def chrome_trace(profile: Analysis) -> dict[str, Any]:
    timing = profile.timing
    about = {"kernel": timing.kernel, "model": timing.model, "band": list(timing.band), **_CLOCKS}
    return {"traceEvents": list(_events(profile)), "displayTimeUnit": "ns", "otherData": about}
