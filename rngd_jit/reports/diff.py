"""Two kernels side by side, as text and as JSON."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import attrs

from rngd_jit.analysis.diff import Change
from rngd_jit.analysis.figures import Figures
from rngd_jit.reports.lines import clip, paragraphs
from rngd_jit.text import Row, printable
from rngd_jit.timing.report import CLOCKS, counted, table

_BAND = ("band, low", "band, high")
_SOURCE_COLUMNS = 32


@attrs.frozen(repr=False)
class Diff:
    """Two kernels side by side. `str()` is a report."""

    before: Figures
    """The first kernel's totals."""
    after: Figures
    """The second kernel's totals."""
    changes: tuple[Change, ...]
    """The instructions that differ, in source order. Each has a `before`, an `after`, and a `kind`: `added`,
    `removed`, `changed` or `retimed`."""
    unchanged: int
    """The number of instructions that are the same."""
    reordered: bool
    """Whether the instructions that both have are issued in another order."""

    def as_json(self) -> dict[str, Any]:
        """What `rngd-jit diff --json` prints."""
        return {
            "clocks": CLOCKS,
            "before": self.before.as_json(),
            "after": self.after.as_json(),
            "changes": _records(self.changes),
            "unchanged": self.unchanged,
            "reordered": self.reordered,
        }

    def _summary(self) -> str:
        summary = f"Instructions that differ: {len(self.changes):,}. The same: {self.unchanged:,}."
        return summary + " They are issued in another order." * self.reordered

    def __str__(self) -> str:
        sections = [
            paragraphs([f"{self.before.kernel} -> {self.after.kernel} ({self.after.model} model)"]),
            _totals(_quantities(self.before), _quantities(self.after)),
            self._summary(),
            paragraphs((line for change in self.changes for line in change.lines()), indent=" " * 6),
            CLOCKS,
        ]
        return "\n\n".join(filter(None, sections))

    __repr__ = __str__


@attrs.frozen(repr=False)
class ScheduleDiff(Diff):
    """A schedule file beside a kernel or another file. The changes are by start time."""

    titles: tuple[str, str]
    """Where each side's cycles come from."""
    pairs: tuple[Change, ...]
    """Every instruction, whether or not it differs. One in a loop has the cycles of all its rounds."""
    control: tuple[int, int]
    """The cycles of each side's control steps, which are not paired."""

    def as_json(self) -> dict[str, Any]:
        return super().as_json() | {"instructions": _records(self.pairs), "control": list(self.control)}

    def __str__(self) -> str:
        figures = self.before, self.after
        old, new = (
            {name: n for name, n in _quantities(each).items() if not name.startswith("MAC")}
            | {"control steps, cycles": control}
            for each, control in zip(figures, self.control, strict=True)
        )
        names = (f"{each.kernel} ({title})" for each, title in zip(figures, self.titles, strict=True))
        header = ("kind", "queue", "begin", "after", "cycles", "after", "change", "", "source")
        instructions = table(header, "<<>>>>>><", [*map(_row, self.pairs)])
        edited = (change for change in self.changes if change.kind == "changed" and change.after)
        edits = (line for each in edited for line in (f"changed {_source(each)}", *each.edits()))
        sections = [
            paragraphs([" -> ".join(names)]),
            _totals(old, new),
            self._summary(),
            "\n".join(map(clip, instructions.split("\n"))),
            paragraphs(edits, indent=" " * 6),
            CLOCKS,
        ]
        return "\n\n".join(filter(None, sections))

    __repr__ = __str__


def _source(change: Change) -> str:
    sources = (step.source for step in (change.before, change.after) if step and step.source)
    return " -> ".join(clip(printable(source), _SOURCE_COLUMNS) for source in dict.fromkeys(sources))


def _row(change: Change) -> Row:
    old, new = change.before, change.after
    step = old or new
    assert step
    begins = (side.begin if side else "-" for side in (old, new))
    cycles = (side.cycles if side else "-" for side in (old, new))
    moved = _moved(old.cycles, new.cycles) if old and new else (change.kind, "")
    return counted(step.kind, step.times), step.queue, *begins, *cycles, *moved, _source(change)


def _records(changes: Sequence[Change]) -> list[dict[str, Any]]:
    return [{"kind": change.kind, **attrs.asdict(change)} for change in changes]


def _totals(old: dict[str, int], new: dict[str, int]) -> str:
    old, new = (dict.fromkeys(old | new, 0) | each for each in (old, new))  # only one may use the scratchpad
    rows = [
        (name, old[name], new[name], *(("", "") if name in _BAND else _moved(old[name], new[name])))
        for name in old
        if old[name] or new[name]
    ]
    return table(("", "before", "after", "change", ""), "<>>>>", rows)


def _quantities(figures: Figures) -> dict[str, int]:
    return {
        "cycles": figures.cycles,
        **dict(zip(_BAND, figures.band, strict=True)),
        "ticks": figures.ticks,
        "MACs": figures.macs,
        "MAC/ns": round(figures.mac_per_ns),
        "instructions": figures.instructions,
        **{f"{queue} busy, cycles": cycles for queue, cycles in figures.busy.items()},
        **{f"peak {memory.upper()}, bytes": nbytes for memory, nbytes in figures.peak_bytes.items()},
    }


def _moved(old: int, new: int) -> tuple[str, str]:
    return ("", "") if old == new else (f"{new - old:+,}", f"{new / old - 1:+.1%}" if old else "")
