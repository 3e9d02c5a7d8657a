"""What differs between two kernels or schedules: instructions, cycles and memory."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from rngd_jit.analysis.diff import Change, Step, aligned, steps_of
from rngd_jit.analysis.figures import figures_of
from rngd_jit.analysis.profile import KernelAnalysis
from rngd_jit.analysis.schedule_diff import Side, side_by_side
from rngd_jit.reports.diff import Diff, ScheduleDiff
from rngd_jit.runtime import Kernel
from rngd_jit.timing import Model, Timing
from rngd_jit.tools.inputs import scalars_for
from rngd_jit.tools.schedules import DEFAULT_MODEL, model_for, scheduled

__all__ = ["Change", "Diff", "ScheduleDiff", "Step", "diff"]


def diff(
    before: Kernel | Timing,
    after: Kernel | Timing,
    *,
    model: str | Model = DEFAULT_MODEL,
    scalars: Mapping[str, int] | None = None,
) -> Diff:
    """Compares two kernels without running them. Buffer numbers, addresses and line numbers do not count.

    Either may be what `load_schedule` gave. The default model is then the compiler's.
    `scalars` has values of `HbmScalar` parameters, for each kernel that has the name.
    """
    model = model_for(model, before, after)
    sides = list(zip((before, after), scalars_for([before, after], scalars), strict=True))
    if isinstance(before, Timing) or isinstance(after, Timing):
        old, new = (
            Side.of_file(scheduled(each)) if isinstance(each, Timing) else Side.of_kernel(each, model, own)
            for each, own in sides
        )
        pairs, reordered = side_by_side(old, new)
        titles, control = (old.title, new.title), (old.control, new.control)
        return ScheduleDiff(
            old.figures, new.figures, *_sorted_out(pairs), reordered, titles, tuple(pairs), control
        )
    kernels = [(each, own) for each, own in sides if not isinstance(each, Timing)]
    first, second = (figures_of(each, model, own) for each, own in kernels)
    steps = (steps_of(KernelAnalysis(each, model, own)) for each, own in kernels)
    pairs = [Change(*pair) for pair in aligned(next(steps), next(steps))]
    positions = sorted(
        (each.before.position, each.after.position) for each in pairs if each.before and each.after
    )
    order = [position for _, position in positions]
    return Diff(first, second, *_sorted_out(pairs), order != sorted(order))


def _sorted_out(pairs: Sequence[Change]) -> tuple[tuple[Change, ...], int]:
    """Those that differ, and how many do not."""
    changes = tuple(pair for pair in pairs if pair.kind != "same")
    return changes, len(pairs) - len(changes)
