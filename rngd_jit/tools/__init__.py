"""What the command line does, as functions that work in a notebook too."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rngd_jit.reports.disassembly import disasm
    from rngd_jit.reports.dot import graph
    from rngd_jit.tools.comparing import diff
    from rngd_jit.tools.exporting import export
    from rngd_jit.tools.loading import load_kernel
    from rngd_jit.tools.profiling import profile
    from rngd_jit.tools.running import run
    from rngd_jit.tools.schedules import load_schedule
    from rngd_jit.tools.sweeping import sweep

__all__ = ["diff", "disasm", "export", "graph", "load_kernel", "load_schedule", "profile", "run", "sweep"]

# Imported on first use, so that each command waits only for its own.
_MODULES = {
    "diff": "tools.comparing",
    "disasm": "reports.disassembly",
    "export": "tools.exporting",
    "graph": "reports.dot",
    "load_kernel": "tools.loading",
    "load_schedule": "tools.schedules",
    "profile": "tools.profiling",
    "run": "tools.running",
    "sweep": "tools.sweeping",
}


def __getattr__(name: str) -> object:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"rngd_jit.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return list(__all__)
