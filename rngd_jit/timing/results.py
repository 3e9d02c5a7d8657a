"""What an estimate gives."""

from __future__ import annotations

import attrs

from rngd_jit.timing.display import as_html
from rngd_jit.timing.report import report
from rngd_jit.timing.spans import Totals


@attrs.frozen(kw_only=True, repr=False)
class Timing(Totals):
    """A kernel's modelled time. `str()` is a report."""

    def __str__(self) -> str:
        return report(self)

    def _repr_html_(self) -> str:
        return as_html(self)

    def __repr__(self) -> str:
        return f"<Timing {self.kernel}: {self.cycles:,} cycles, {self.ticks:,} ticks, {self.model} model>"
