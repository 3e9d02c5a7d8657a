"""Keeps every module of a release importable under the name that it had."""

from __future__ import annotations

import sys
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType

MOVED = {
    "rngd_jit.language.switch_config": "rngd_jit.isa.switch_config",
    "rngd_jit.tools.baseline": "rngd_jit.testing.baseline",
    "rngd_jit.tools.bench_report": "rngd_jit.reports.bench",
    "rngd_jit.tools.conformance": "rngd_bench.conformance",
    "rngd_jit.tools.critical_path": "rngd_jit.timing.spans",
    "rngd_jit.tools.disassembly": "rngd_jit.reports.disassembly",
    "rngd_jit.tools.dot": "rngd_jit.reports.dot",
    "rngd_jit.tools.exports": "rngd_jit.reports.exports",
    "rngd_jit.tools.figures": "rngd_jit.analysis.figures",
    "rngd_jit.tools.files": "rngd_jit.files",
    "rngd_jit.tools.profile_plot": "rngd_jit.reports.plot",
    "rngd_jit.tools.profile_report": "rngd_jit.reports.profile",
    "rngd_jit.tools.pytest_plugin": "rngd_jit.testing.plugin",
    "rngd_jit.tools.sweep_report": "rngd_jit.reports.sweep",
    "rngd_jit.tools.vendor_schedule": "rngd_jit.reports.vendor_schedule",
    "rngd_kernels.cases": "rngd_bench.cases",
    "rngd_kernels.published": "rngd_bench.published",
}


class Importer:
    """Gives the very module that the new name does, for a moved package's modules too."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        for old, new in MOVED.items():
            if f"{name}.".startswith(f"{old}."):
                return ModuleSpec(name, self, origin=new + name[len(old) :])  # type: ignore[arg-type]
        return None

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        assert module.__spec__ and module.__spec__.origin
        sys.modules[module.__name__] = import_module(module.__spec__.origin)
