"""A `Timing` as plain text."""

from __future__ import annotations

import os
import textwrap
from collections.abc import Sequence

from rngd_jit.timing.spans import Loop, Span, Totals, folded

WIDTH = 100
CLOCKS = "Cycles are of the 1 GHz schedule clock (1 ns); ticks are of the card's 2 GHz profile counter."
NO_EVIDENCE = "? rests on no evidence: nobody has published a figure for such work under this model."


def table(header: Sequence[str], alignment: str, rows: Sequence[Sequence[str | int]]) -> str:
    cells = [header, *([f"{cell:,}" if isinstance(cell, int) else cell for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    lines = (zip(row, alignment, widths, strict=True) for row in cells)
    return "\n".join("  ".join(f"{cell:{side}{n}}" for cell, side, n in line).rstrip() for line in lines)


def counted(text: str, times: int) -> str:
    return text if times == 1 else f"{text} x {times:,}"


def band_text(timing: Totals) -> str:
    low, high = timing.band
    return "exact" if low == high else f"{low:,} to {high:,} cycles, nine times in ten"


def kind_text(span: Span, times: int = 1) -> str:
    return counted(span.kind + "?" * (not span.has_evidence), times)


def evidence_note(timing: Totals) -> str:
    return "" if all(span.has_evidence for span in timing.spans) else NO_EVIDENCE


def _source(span: Span | Loop) -> str:
    return f"{os.path.basename(span.file)}:{span.line}"


def _summary(timing: Totals) -> str:
    lines = [f"{timing.kernel}: {timing.cycles:,} cycles, {timing.ticks:,} ticks ({timing.model} model)"]
    lines.append(f"band: {band_text(timing)}")
    if timing.macs:
        lines.append(f"{timing.macs:,} MACs, {timing.mac_per_ns:,.1f} MAC/ns over the whole device and run")
    for at, counter in enumerate(timing.clusters):
        state = f"{counter.cycles:,} cycles, {counter.ticks:,} ticks" if counter.cycles else "idle"
        lines.append(f"cluster {at}: {state}")
    busy = (f"{queue} {cycles:,} ({cycles / timing.cycles:.0%})" for queue, cycles in timing.busy.items())
    return "\n".join([*lines, "busy cycles: " + ", ".join(busy)])


def _spans(timing: Totals) -> str:
    header = ("kind", "queue", "begin", "end", "cycles", "ticks", "limit", "MAC/ns a slice", "source")
    rows: list[Sequence[str | int]] = []
    for s, times, _ in folded(timing.spans):
        rate = f"{s.mac_per_ns_per_slice:.1f}" if s.macs else ""
        rows.append(
            (kind_text(s, times), s.queue, s.begin, s.end, s.cycles, s.ticks, s.limit, rate, _source(s))
        )
    return table(header, "<<>>>><><", rows)


def _loops(timing: Totals) -> str:
    """An instruction in one of them is shown once above, in its first round."""
    rows: list[Sequence[str | int]] = [
        (_source(loop), loop.rounds, loop.cycles, loop.cycles // max(1, loop.rounds))
        for loop in timing._loops
    ]
    return table(("rolled loop", "rounds", "cycles", "a round"), "<>>>", rows) if rows else ""


def _regions(timing: Totals) -> str:
    rows: list[Sequence[str | int]] = [
        (name, region.begin, region.end, region.cycles, region.ticks)
        for name, region in timing.regions.items()
    ]
    return table(("region", "begin", "end", "cycles", "ticks"), "<>>>>", rows) if rows else ""


def _advice(timing: Totals) -> str:
    """Once for each line, however often a loop issues it."""
    notes = dict.fromkeys(f"{_source(span)}: {span.advice}" for span in timing.spans if span.advice)
    return "\n".join(textwrap.fill(note, WIDTH, subsequent_indent="  ") for note in notes)


def report(timing: Totals) -> str:
    sections = (_summary, _spans, evidence_note, _loops, _regions, _advice)
    return "\n\n".join(filter(None, (*(section(timing) for section in sections), CLOCKS)))
