"""What differs between two kernels: instructions, cycles and memory."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from typing import Any

import attrs

from rngd_jit.runtime import Kernel
from rngd_jit.timing.report import CLOCKS, table
from rngd_jit.tools.figures import Figures, figures_of, paragraphs

_PLACE = re.compile(r"\b(hbm|dm|trf|vrf)\d+(@0x[0-9a-f]+)?")


@attrs.frozen
class Step:
    """An instruction. `fields` are those of its listing, less what any unrelated edit would shift."""

    position: int
    queue: str
    kind: str
    source: str
    fields: tuple[str, ...]
    cycles: int
    limit: str


@attrs.frozen
class Change:
    """One side is None for an instruction that was added or removed."""

    before: Step | None
    after: Step | None

    @property
    def kind(self) -> str:
        if self.before and self.after:
            return "retimed" if self.before.fields == self.after.fields else "changed"
        return "removed" if self.before else "added"

    def lines(self) -> Iterator[str]:
        steps = [step for step in (self.before, self.after) if step]
        source, cycles, limit = (
            " -> ".join(dict.fromkeys(texts))
            for texts in zip(*((step.source, f"{step.cycles:,}", step.limit) for step in steps), strict=True)
        )
        yield f"{self.kind} {steps[0].kind} on {steps[0].queue}, {source}: {cycles} cycles, limit {limit}"
        old, new = (step.fields if step else () for step in (self.before, self.after))
        for tag, i, j, k, l in SequenceMatcher(None, old, new).get_opcodes():
            if tag != "equal":
                yield from (f"  - {field}" for field in old[i:j])
                yield from (f"  + {field}" for field in new[k:l])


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


def diff(before: Kernel, after: Kernel, *, model: str = "silicon") -> Diff:
    """Compares two kernels without running them. Buffer numbers, addresses and line numbers do not count."""
    figures = figures_of(before, model), figures_of(after, model)
    pairs = list(_aligned(_steps(before, model), _steps(after, model)))
    changes = tuple(
        Change(a, b) for a, b in pairs if not (a and b and (a.fields, a.cycles) == (b.fields, b.cycles))
    )
    order = [position for _, position in sorted((a.position, b.position) for a, b in pairs if a and b)]
    return Diff(*figures, changes, len(pairs) - len(changes), order != sorted(order))


def _steps(kernel: Kernel, model: str) -> list[Step]:
    """In source order, so that one instruction which the scheduler moves does not hide the rest."""
    program = kernel.trace()
    spans = {span.position: span for span in kernel.estimate(model).spans}
    steps = {}
    for position, (instruction, line) in enumerate(zip(program, str(program).split("\n"), strict=True)):
        span = spans[position]
        source = f"{os.path.basename(span.file)}:{span.line}"
        body = line.rpartition(" | ")[0].partition(instruction.kind)[2]
        work, labelled, label = re.sub(r" \| after [\d,]+$", "", body).partition(" | span ")
        fields = [*_PLACE.sub(r"\1", work).strip().split(" | "), f"span {label}" if labelled else ""]
        steps[instruction.number] = Step(
            position, span.queue, span.kind, source, tuple(filter(None, fields)), span.cycles, span.limit
        )
    return [steps[number] for number in sorted(steps)]


def _aligned(
    old: Sequence[Step], new: Sequence[Step], exactly: bool = True
) -> Iterator[tuple[Step | None, Step | None]]:
    """Pairs equal instructions first, and then, between those, the ones of the same kind."""
    a, b = ([(s.queue, s.kind, s.fields if exactly else ()) for s in steps] for steps in (old, new))
    for tag, i, j, k, l in SequenceMatcher(None, a, b, autojunk=False).get_opcodes():
        if tag == "equal":
            yield from zip(old[i:j], new[k:l], strict=True)
        elif exactly:
            yield from _aligned(old[i:j], new[k:l], exactly=False)
        else:
            yield from ((step, None) for step in old[i:j])
            yield from ((None, step) for step in new[k:l])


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
