"""A `Timing` as tables for Jupyter."""

from __future__ import annotations

import os

from rngd_jit.chip import TICKS_PER_CYCLE
from rngd_jit.text import Row, html_table
from rngd_jit.timing.report import CLOCKS, counted, evidence_note, kind_text
from rngd_jit.timing.spans import Issue, Totals, folded


def _row(issue: Issue) -> Row:
    span = issue.first
    when = span.begin, span.end, span.cycles, span.ticks
    rate = f"{span.mac_per_ns_per_slice:.1f}" if span.macs else ""
    source = f"{os.path.basename(span.file)}:{span.line}"
    return kind_text(span, issue.times), span.queue, *when, span.limit, rate, source, span.advice or ""


def as_html(timing: Totals) -> str:
    totals = [
        ("kernel", timing.cycles),
        *zip(("band, low", "band, high"), timing.band, strict=True),
        *((f"cluster {at}", counter.cycles) for at, counter in enumerate(timing.clusters)),
        *((f"{queue} busy", cycles) for queue, cycles in timing.busy.items()),
        *((f"span {name}", region.cycles) for name, region in timing.regions.items()),
        *((counted(f"loop on line {loop.line}", loop.rounds), loop.cycles) for loop in timing._loops),
    ]
    rows: list[Row] = [(name, n, n * TICKS_PER_CYCLE, f"{n / timing.cycles:.0%}") for name, n in totals]
    title = f"{timing.kernel}, {timing.model} model: {timing.macs:,} MACs, {timing.mac_per_ns:,.1f} MAC/ns"
    header = (
        "kind",
        "queue",
        "begin",
        "end",
        "cycles",
        "ticks",
        "limit",
        "MAC/ns a slice",
        "source",
        "advice",
    )
    return html_table(title, ("", "cycles", "ticks", "of the run"), "<>>>", rows) + html_table(
        f"{CLOCKS} {evidence_note(timing)}".strip(),
        header,
        "<<>>>><><<",
        [_row(issue) for issue in folded(timing.spans)],
    )
