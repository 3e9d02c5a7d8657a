"""Two kernels side by side, as text and as JSON."""

from __future__ import annotations

from typing import Any

import attrs

from rngd_jit.analysis.diff import Change
from rngd_jit.analysis.figures import Figures
from rngd_jit.reports.lines import paragraphs
from rngd_jit.timing.report import CLOCKS, table


@attrs.frozen(repr=False)
class Diff:
    """Two kernels side by side. `str()` is a report."""

    before: Figures
    after: Figures
    changes: tuple[Change, ...]
    """In source order."""
    unchanged: int
    reordered: bool
    """Whether the instructions that both have are issued in another order."""

    def as_json(self) -> dict[str, Any]:
        return {
            "clocks": CLOCKS,
            "before": self.before.as_json(),
            "after": self.after.as_json(),
            "changes": [{"kind": change.kind, **attrs.asdict(change)} for change in self.changes],
            "unchanged": self.unchanged,
            "reordered": self.reordered,
        }

    def __str__(self) -> str:
        old, new = _quantities(self.before), _quantities(self.after)
        rows = [
            (name, old[name], new[name], *_moved(old[name], new[name]))
            for name in old
            if old[name] or new[name]
        ]
        summary = f"Instructions that differ: {len(self.changes):,}. The same: {self.unchanged:,}."
        sections = [
            paragraphs([f"{self.before.kernel} -> {self.after.kernel} ({self.after.model} model)"]),
            table(("", "before", "after", "change", ""), "<>>>>", rows),
            summary + " They are issued in another order." * self.reordered,
            paragraphs((line for change in self.changes for line in change.lines()), indent=" " * 6),
            CLOCKS,
        ]
        return "\n\n".join(filter(None, sections))

    __repr__ = __str__


def _quantities(figures: Figures) -> dict[str, int]:
    return {
        "cycles": figures.cycles,
        "ticks": figures.ticks,
        "MACs": figures.macs,
        "MAC/ns": round(figures.mac_per_ns),
        "instructions": figures.instructions,
        **{f"{queue} busy, cycles": cycles for queue, cycles in figures.busy.items()},
        **{f"peak {memory.upper()}, bytes": nbytes for memory, nbytes in figures.peak_bytes.items()},
    }


def _moved(old: int, new: int) -> tuple[str, str]:
    return ("", "") if old == new else (f"{new - old:+,}", f"{new / old - 1:+.1%}" if old else "")
