"""Benchmark measurements as a table, and as JSON."""

from __future__ import annotations

from collections.abc import Sequence
from statistics import geometric_mean
from typing import Any

from rich import box
from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from rngd_jit.analysis.measurement import Measurement
from rngd_jit.chip import TICKS_PER_CYCLE
from rngd_jit.timing import MODELS
from rngd_jit.timing.report import CLOCKS

_LEGEND = {
    "pass\ncycles": "pass: that instruction alone. cluster: the whole kernel, with its DMA.",
    "move\ncycles": "move: that instruction alone. cluster: the whole kernel.",
    "kernel\ncycles": "kernel: all of it, with its DMA. limit: the busiest queue.",
    "band\n%": "band: nine times in ten, the real cycles lie within so many percent below and above.",
    "in\npasses": "in passes: the share of peak during the contraction passes alone.",
    "B/ns\na chip": "B/ns: the bytes that all slices take in (of a GEMV, its weights), over those cycles.",
    "values": "host: how fast this computer emulates the whole kernel. values: every output against NumPy's.",
    "ratio": "ours: in the compiler model, whatever --model says. vendor's: its compiler's own schedule.",
    "error": "card: the published time. error: against it; the silicon model was fitted to such times.",
}
"""The note that each column needs."""


def _band(result: Measurement) -> tuple[int, int]:
    """In percent, below and above."""
    low, high = (round(100 * abs(edge / result.cycles - 1)) for edge in result.band)
    return low, high


def _cells(result: Measurement, with_card: bool) -> dict[str, str]:
    case = result.case
    what = {None: "kernel", "pass": "pass"}.get(case.focus, "move")
    cells = {name: str(value) for name, value in case.parameters.items()}
    verdict = {"values": ("close" if case.tolerance else "exact") if result.correct else "WRONG"}
    if (ours := result.scheduled) and (theirs := result.vendor_cycles):
        cells["our\ncycles"], cells["our\nband"] = f"{ours.cycles:,}", "{:,} to {:,}".format(*ours.band)
        return cells | {"vendor's\ncycles": f"{theirs:,}", "ratio": f"{ours.cycles / theirs:.2f}"} | verdict
    cells[f"{what}\ncycles"] = f"{result.cycles:,}"
    if with_card:  # which leaves no room, so the band goes under the table
        cells[f"{what}\nticks"] = f"{result.cycles * TICKS_PER_CYCLE:,}"
    else:
        cells["band\n%"] = "-{}+{}".format(*_band(result))
    if case.nbytes:
        cells["B/ns\na chip"] = f"{result.bytes_per_ns:,.0f}"
    else:
        cells["MAC/ns\na slice"] = f"{result.mac_per_ns_per_slice:.1f}"
        cells["of\npeak"] = f"{result.share_of_peak:.0%}"
        if not case.focus:
            cells["in\npasses"] = f"{result.share_of_peak_in_passes:.0%}"
    cells["limit"] = result.limit
    if with_card:
        cells["card\ncycles"] = f"{case.card_cycles:,}" if case.card_cycles else "-"
        cells["error"] = "-" if result.error is None else f"{result.error:+.1%}"
    cells |= {f"cluster {at}\ncycles": f"{c.cycles:,}" for at, c in enumerate(result.timing.clusters)}
    if case.nbytes:
        cells["host\nGB/s"] = f"{result.gigabytes_per_second:.1f}"
    else:
        cells["host\nGMAC/s"] = f"{result.gmac_per_second:.1f}"
    return cells | verdict


def _tables(results: Sequence[Measurement]) -> list[Table]:
    """One for each family of cases with the same columns."""
    tables: dict[tuple[str, ...], Table] = {}
    with_card = any(result.case.card_cycles for result in results)
    for result in results:
        cells = _cells(result, with_card)
        if (columns := tuple(cells)) not in tables:
            tables[columns] = Table(box=box.SIMPLE_HEAD, padding=0, show_edge=False)
            for column in columns:
                tables[columns].add_column(column, justify="right", no_wrap=True)
        tables[columns].add_row(*cells.values(), style=None if result.correct else "bold red")
    return list(tables.values())


def as_text(results: Sequence[Measurement], model: str) -> RenderableType:
    """The table, what its columns mean, and what would lift each limit. It fits 100 columns."""
    model = "compiler" if all(result.scheduled for result in results) else model
    title = Text(f"One chip, 512 slices. The {model} model predicts {MODELS[model].predicts}.", "bold")
    advised = (result.span for result in results if result.case.focus and result.span.advice)
    hints = dict.fromkeys(f"limit {span.limit}: {span.advice}" for span in advised)
    notes = ["", *hints] if hints else []
    tables = _tables(results)
    headers = {column.header for table in tables for column in table.columns}
    legend = [note for header, note in _LEGEND.items() if header in headers]
    if "error" in headers:
        low, high = map(max, zip(*map(_band, results), strict=True))
        legend.append(
            f"band: nine times in ten, the real cycles lie within {low}% below and {high}% above, at most."
        )
    if ratios := [
        each.scheduled.cycles / each.vendor_cycles
        for each in results
        if each.scheduled and each.vendor_cycles
    ]:
        legend.append(
            f"ratio: a geometric mean of {geometric_mean(ratios):.2f}, and at most {max(ratios):.2f}."
        )
    spaced = (part for table in tables for part in (Text(), table))
    return Group(title, *spaced, *map(Text, [*notes, "", *legend, CLOCKS]))


def as_record(result: Measurement) -> dict[str, Any]:
    """Its figures are those of the instruction that it measures; the whole kernel's are under `kernel`."""
    timing, span = result.timing, result.span if result.case.focus else None
    ours = result.scheduled
    return {
        "name": result.case.name,
        "parameters": result.case.parameters,
        "cycles": result.cycles,
        "ticks": result.cycles * TICKS_PER_CYCLE,
        "band": list(result.band),
        "mac_per_ns_per_slice": result.mac_per_ns_per_slice,
        "share_of_peak": result.share_of_peak,
        "share_of_peak_in_passes": result.share_of_peak_in_passes,
        "bytes_per_ns": result.bytes_per_ns,
        "limit": result.limit,
        "bounds": span.bounds if span else timing.busy,
        "advice": span.advice if span else None,
        "card_cycles": result.case.card_cycles,
        "error": result.error,
        "vendor_cycles": result.vendor_cycles,
        "compiler_model": ours and {"cycles": ours.cycles, "band": list(ours.band)},
        "kernel": {
            "cycles": timing.cycles,
            "ticks": timing.ticks,
            "band": list(timing.band),
            "macs": timing.macs,
            "mac_per_ns": timing.mac_per_ns,
            "clusters": [{"cycles": counter.cycles, "ticks": counter.ticks} for counter in timing.clusters],
        },
        "host_seconds": result.seconds,
        "host_gmac_per_second": result.gmac_per_second,
        "host_gigabytes_per_second": result.gigabytes_per_second,
        "correct": result.correct,
    }


def as_json(results: Sequence[Measurement], model: str) -> dict[str, Any]:
    return {
        "model": model,
        "clocks": {"cycle_ns": 1, "tick_ns": 1 / TICKS_PER_CYCLE},
        "cases": [as_record(result) for result in results],
    }
