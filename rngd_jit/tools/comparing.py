"""What differs between two kernels: instructions, cycles and memory."""

from __future__ import annotations

from rngd_jit.analysis.diff import Change, Step, aligned, steps_of
from rngd_jit.analysis.figures import figures_of
from rngd_jit.analysis.profile import Analysis
from rngd_jit.reports.diff import Diff
from rngd_jit.runtime import Kernel

__all__ = ["Change", "Diff", "Step", "diff"]


def diff(before: Kernel, after: Kernel, *, model: str = "silicon") -> Diff:
    """Compares two kernels without running them. Buffer numbers, addresses and line numbers do not count."""
    figures = figures_of(before, model), figures_of(after, model)
    pairs = list(aligned(steps_of(Analysis(before, model)), steps_of(Analysis(after, model))))
    changes = tuple(
        Change(a, b) for a, b in pairs if not (a and b and (a.fields, a.cycles) == (b.fields, b.cycles))
    )
    order = [position for _, position in sorted((a.position, b.position) for a, b in pairs if a and b)]
    return Diff(*figures, changes, len(pairs) - len(changes), order != sorted(order))
