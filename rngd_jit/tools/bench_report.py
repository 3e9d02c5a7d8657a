"""Benchmark measurements as a table, and as JSON."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from rich import box
from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from rngd_jit.chip import TICKS_PER_CYCLE
from rngd_jit.timing import MODELS
from rngd_jit.timing.report import CLOCKS
from rngd_jit.tools.bench import Measurement

_LEGEND = (
    "pass: the contraction alone. card: its published time. cluster: the whole kernel, with its DMA.",
    "host: how fast this computer emulates the whole kernel. values: every output against NumPy's.",
    "error: against the card's figure, which is among those that the silicon model was fitted to.",
    CLOCKS,
)


def _cells(result: Measurement) -> dict[str, str]:
    span, card = result.span, result.case.card_cycles
    return {
        **{name: str(value) for name, value in result.case.parameters.items()},
        "pass\ncycles": f"{span.cycles:,}",
        "pass\nticks": f"{span.ticks:,}",
        "MAC/ns\na slice": f"{span.mac_per_ns_per_slice:.1f}",
        "of\npeak": f"{result.share_of_peak:.0%}",
        "limit": span.limit,
        "card\ncycles": f"{card:,}" if card else "-",
        "error": "-" if result.error is None else f"{result.error:+.1%}",
        **{f"cluster {at}\ncycles": f"{c.cycles:,}" for at, c in enumerate(result.timing.clusters)},
        "host\nGMAC/s": f"{result.gmac_per_second:.1f}",
        "values": "exact" if result.correct else "WRONG",
    }


def _tables(results: Sequence[Measurement]) -> list[Table]:
    """One for each family of cases with the same columns."""
    tables: dict[tuple[str, ...], Table] = {}
    for result in results:
        cells = _cells(result)
        if (columns := tuple(cells)) not in tables:
            tables[columns] = Table(box=box.SIMPLE_HEAD, padding=0, show_edge=False)
            for column in columns:
                tables[columns].add_column(column, justify="right", no_wrap=True)
        tables[columns].add_row(*cells.values(), style=None if result.correct else "bold red")
    return list(tables.values())


def as_text(results: Sequence[Measurement], model: str) -> RenderableType:
    """The table, what its columns mean, and what would lift each limit. It fits 100 columns."""
    title = Text(f"One chip, 512 slices. The {model} model predicts {MODELS[model].predicts}.", "bold")
    hints = dict.fromkeys(f"limit {r.span.limit}: {r.span.advice}" for r in results if r.span.advice)
    notes = ["", *hints] if hints else []
    return Group(title, Text(), *_tables(results), *map(Text, [*notes, "", *_LEGEND]))


def _record(result: Measurement) -> dict[str, Any]:
    span, timing = result.span, result.timing
    return {
        "name": result.case.name,
        "parameters": result.case.parameters,
        "cycles": span.cycles,
        "ticks": span.ticks,
        "mac_per_ns_per_slice": span.mac_per_ns_per_slice,
        "share_of_peak": result.share_of_peak,
        "limit": span.limit,
        "bounds": span.bounds,
        "advice": span.advice,
        "card_cycles": result.case.card_cycles,
        "error": result.error,
        "kernel": {
            "cycles": timing.cycles,
            "ticks": timing.ticks,
            "macs": timing.macs,
            "mac_per_ns": timing.mac_per_ns,
            "clusters": [{"cycles": counter.cycles, "ticks": counter.ticks} for counter in timing.clusters],
        },
        "host_seconds": result.seconds,
        "host_gmac_per_second": result.gmac_per_second,
        "correct": result.correct,
    }


def as_json(results: Sequence[Measurement], model: str) -> dict[str, Any]:
    """A case's figures are those of its main pass; the whole kernel's are under `kernel`."""
    return {
        "model": model,
        "clocks": {"cycle_ns": 1, "tick_ns": 1 / TICKS_PER_CYCLE},
        "cases": [_record(result) for result in results],
    }
