"""A kernel's profile, in each of its forms."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, overload

from rngd_jit.analysis.profile import Analysis, KernelAnalysis, Line, Roofline
from rngd_jit.analysis.scheduled import ScheduleAnalysis
from rngd_jit.errors import UsageError
from rngd_jit.figures import check_can_draw
from rngd_jit.reports import exports, vendor_schedule
from rngd_jit.reports.profile import as_html, as_text
from rngd_jit.runtime import Kernel
from rngd_jit.timing import Model, Timing
from rngd_jit.tools.schedules import DEFAULT_MODEL, model_for, scheduled

if TYPE_CHECKING:
    from rngd_jit.reports.plot import Picture

__all__ = ["Line", "Profile", "Roofline", "ScheduleProfile", "profile"]


class _Forms(Analysis):
    """`str()` is the report, and Jupyter shows it as tables."""

    def as_json(self) -> dict[str, Any]:
        """The fields of `Timing` under their own names, and the rest of the report."""
        return exports.as_json(self)

    def chrome_trace(self) -> dict[str, Any]:
        """For `json.dump`; Perfetto opens the file."""
        return exports.chrome_trace(self)

    def plot(self) -> Picture:
        """A matplotlib figure of the timeline, the memory in use and the roofline."""
        check_can_draw()
        from rngd_jit.reports.plot import figure

        return figure(self)

    def report(self, full: bool = False) -> str:
        """Long tables are cut to their costliest rows, unless `full`."""
        return as_text(self, full)

    def __str__(self) -> str:
        return self.report()

    def _repr_html_(self) -> str:
        return as_html(self)

    def __repr__(self) -> str:
        return f"<Profile {self.timing.kernel}: {self.timing.cycles:,} cycles, {self.title}>"


class Profile(_Forms, KernelAnalysis):
    """A kernel's modelled run. `str()` is the report, and Jupyter shows it as tables."""

    def schedule(self) -> dict[str, Any]:
        """For `json.dump`: the fields of the vendor compiler's schedule file."""
        return vendor_schedule.schedule(self)


class ScheduleProfile(_Forms, ScheduleAnalysis):
    """The same, of a schedule file."""


@overload
def profile(kernel: Kernel, model: str | Model = ..., scalars: Mapping[str, int] | None = ...) -> Profile: ...
@overload
def profile(kernel: Timing, model: str | Model = ...) -> ScheduleProfile: ...
def profile(
    kernel: Kernel | Timing, model: str | Model = DEFAULT_MODEL, scalars: Mapping[str, int] | None = None
) -> Profile | ScheduleProfile:
    """Where the cycles and memory go, of a kernel or of what `load_schedule` gave. Nothing runs."""
    if not isinstance(kernel, Timing):
        return Profile(kernel, model_for(model, kernel), scalars)
    if scalars:
        raise UsageError("a schedule's cycles are fixed: scalars are for a kernel")
    model_for(model, kernel)
    return ScheduleProfile(scheduled(kernel))
