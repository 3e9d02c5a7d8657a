"""A profile as tables: plain text of 100 columns, or HTML."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, TypeVar

from rngd_jit.analysis.profile import Analysis
from rngd_jit.analysis.scheduled import ScheduleAnalysis
from rngd_jit.chip import TICKS_PER_CYCLE
from rngd_jit.errors import Location
from rngd_jit.reports.lines import clip, source, wrap
from rngd_jit.text import Row, html_table, printable
from rngd_jit.timing import Span
from rngd_jit.timing.report import CLOCKS, band_text, evidence_note, kind_text, table
from rngd_jit.timing.spans import Step, folded

ROWS = 20
_INDEX_COLUMNS = 18
T = TypeVar("T")


class _Section(NamedTuple):
    """A table. Only its last column holds the user's text, so that cutting a line loses no figure."""

    title: str
    header: Sequence[str]
    alignment: str
    rows: Sequence[Row]


def _costliest(title: str, items: Sequence[T], cycles: Callable[[T], int], full: bool) -> tuple[str, list[T]]:
    if full or len(items) <= ROWS:
        return title, list(items)
    kept = sorted(sorted(range(len(items)), key=lambda at: -cycles(items[at]))[:ROWS])
    return f"{title} (the {ROWS} costliest of {len(items):,})", [items[at] for at in kept]


def _headline(profile: Analysis) -> Iterator[str]:
    timing, roof = profile.timing, profile.roofline
    name = printable(timing.kernel)
    yield f"{name}: {timing.cycles:,} cycles, {timing.ticks:,} ticks ({printable(profile.title)})"
    yield f"band: {band_text(timing)}"
    under = {"MAC": "", "HBM": ""}
    if timing.macs:
        nearer, _ = roof.roof(timing.cycles)
        under[nearer] = f"; under the {nearer} roof"
        share = timing.mac_per_ns / roof.peak_mac_per_ns
        pace = f"{timing.mac_per_ns:,.0f} MAC/ns, {share:.0%} of the device's peak"
        yield f"{timing.macs:,} MACs at {pace}{under['MAC']}"
    rate = roof.hbm_bytes / timing.cycles
    share = rate / roof.peak_hbm_bytes_per_ns
    about = "" if profile.is_modelled else "About "
    yield f"{about}{roof.hbm_bytes:,} B of HBM traffic at {rate:,.0f} B/ns, {share:.0%} of peak{under['HBM']}"


def _totals(profile: Analysis) -> _Section:
    columns: dict[str, list[str | int]] = {}
    for timing in (each.timing for each in profile.models.values()):
        counts = {
            "kernel": timing.cycles,
            **(
                dict(zip(("band, low", "band, high"), timing.band, strict=True))
                if profile.is_modelled
                else {}
            ),
            **{name: each.cycles for name, each in zip(profile.cluster_names, timing.clusters, strict=True)},
            **{f"{queue} busy": cycles for queue, cycles in timing.busy.items()},
        }
        for name, n in counts.items():
            columns.setdefault(name, [name]).extend((n, n * TICKS_PER_CYCLE, f"{n / timing.cycles:.0%}"))
    header = [
        "",
        *(title for name in profile.models for title in (f"{printable(name)} cycles", "ticks", "share")),
    ]
    return _Section(
        "Both models" if len(profile.models) == 2 else "Totals",
        header,
        "<" + ">" * (len(header) - 1),
        list(columns.values()),
    )


def _index(profile: Analysis, position: int) -> str:
    return clip(printable(profile.index(position)), _INDEX_COLUMNS)


def _lines(profile: Analysis, full: bool) -> _Section:
    title, lines = _costliest("Source lines", profile.lines, lambda line: line.critical_cycles, full)
    rows: list[Row] = [
        (
            line.critical_cycles,
            f"{line.critical_cycles / profile.timing.cycles:.0%}",
            line.cycles,
            line.cycles * TICKS_PER_CYCLE,
            line.instructions,
            f"{source(line.location) or '(no source)'}  {printable(profile.text(line.location))}",
        )
        for line in lines
    ]
    return _Section(title, ("critical", "share", "cycles", "ticks", "issued", "source"), ">>>>><", rows)


def _regions(profile: Analysis, full: bool) -> _Section:
    title, regions = _costliest("ctx.span", [*profile.timing.regions.items()], lambda r: r[1].cycles, full)
    rows: list[Row] = [(r.begin, r.end, r.cycles, r.ticks, printable(name)) for name, r in regions]
    return _Section(title, ("begin", "end", "cycles", "ticks", "label"), ">>>><", rows)


def _loops(profile: Analysis, full: bool) -> _Section:
    title, loops = _costliest("Rolled loops", profile.timing._loops, lambda loop: loop.cycles, full)
    rows: list[Row] = [
        (str(at), rounds, cycles, cycles // max(1, rounds), source(Location(file, line)))
        for at, file, line, rounds, cycles in loops
    ]
    return _Section(title, ("#", "rounds", "cycles", "a round", "source"), ">>>><", rows)


def _path(profile: Analysis, full: bool) -> _Section:
    """An instruction's rounds share a row, which has their sums."""
    rounds: dict[int, list[Step]] = {}
    for step in profile.critical_path:
        rounds.setdefault(step.position, []).append(step)
    title, shown = _costliest(
        "Critical path", [*rounds.values()], lambda steps: sum(s.wait + s.cycles for s in steps), full
    )
    rows: list[Row] = []
    for steps in shown:
        step, span, cycles = steps[0], profile.issues[steps[0].position].first, sum(s.cycles for s in steps)
        what = _index(profile, step.position), kind_text(span, len(steps)), step.cluster, steps[-1].cause
        rows.append(
            (*what, sum(s.wait for s in steps), step.begin, cycles, cycles * TICKS_PER_CYCLE, source(span))
        )
    header = ("#", "kind", "cluster", "held by", "wait", "begin", "cycles", "ticks", "source")
    return _Section(title, header, "><><>>>><", rows)


def _instructions(profile: Analysis, full: bool) -> _Section:
    """One in a loop is shown as it runs in its first round."""
    title, issues = _costliest("Instructions", folded(profile.timing.spans), lambda each: each.cycles, full)
    rows: list[Row] = []
    for s, times, _ in issues:
        what = _index(profile, s.position), kind_text(s, times), s.queue
        rows.append((*what, s.begin, s.cycles, s.ticks, *_pace(profile, s), source(s)))
    pace, sides = (("limit", "alone", "MAC/ns"), "<>>") if profile.is_modelled else (("of peak",), ">")
    header = ("#", "kind", "queue", "begin", "cycles", "ticks", *pace, "source")
    return _Section(title, header, f"><<>>>{sides}<", rows)


def _pace(profile: Analysis, span: Span) -> Row:
    if isinstance(profile, ScheduleAnalysis):
        return [f"{share:.1%}" if (share := profile.utilisation(span.position)) else ""]
    return span.limit, span.bounds[span.limit], f"{span.mac_per_ns_per_slice:.1f}" if span.macs else ""


def _advice(profile: Analysis) -> list[tuple[str, str]]:
    """Once for each line, the costliest first."""
    rank = {line.location: at for at, line in enumerate(profile.lines)}
    spans = sorted(profile.spans, key=lambda span: rank[Location(span.file, span.line)])
    return list(dict.fromkeys((source(span), span.advice) for span in spans if span.advice))


def _sections(profile: Analysis, full: bool) -> list[_Section]:
    sections = (
        _totals(profile),
        *(make(profile, full) for make in (_lines, _loops, _regions, _path, _instructions)),
    )
    return [section for section in sections if section.rows]


_LEGEND = (
    "critical: cycles on the critical path. alone: the cycles that the limit alone would need.",
    "An instruction's MAC/ns is per live slice; # is its position in the listing.",
)
_SCHEDULE_LEGEND = (
    "critical: cycles on the critical path, which is inferred. of peak: a DMA's share of HBM's bandwidth.",
    "# is an instruction's index in the file, which gives no MACs and no limits.",
)


def as_text(profile: Analysis, full: bool) -> str:
    parts = ["\n".join(map(wrap, _headline(profile)))]
    for title, header, alignment, rows in _sections(profile, full):
        parts.append("\n".join([title, *map(clip, table(header, alignment, rows).split("\n"))]))
    if notes := _advice(profile):
        parts.append("\n".join(["Advice", *(wrap(f"{where}: {note}") for where, note in notes)]))
    legend = *(_LEGEND if profile.is_modelled else _SCHEDULE_LEGEND), evidence_note(profile.timing), CLOCKS
    return "\n\n".join([*parts, "\n".join(filter(None, legend))])


def as_html(profile: Analysis) -> str:
    totals, *sections = _sections(profile, full=False)
    legend = f"{CLOCKS} {evidence_note(profile.timing)}".rstrip()
    sections.insert(0, totals._replace(title=". ".join([*_headline(profile), legend])))
    if notes := _advice(profile):
        sections.append(_Section("Advice", ("source", "change"), "<<", notes))
    return "".join(html_table(*section) for section in sections)
