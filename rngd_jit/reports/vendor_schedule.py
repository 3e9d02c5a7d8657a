"""A kernel's profile as the vendor compiler's schedule file."""

from __future__ import annotations

from typing import Any

from rngd_jit.analysis.exporting import schedule_of
from rngd_jit.analysis.profile import KernelAnalysis
from rngd_jit.sdk import schedule_file


def schedule(profile: KernelAnalysis) -> dict[str, Any]:
    return schedule_file.as_json(schedule_of(profile))
