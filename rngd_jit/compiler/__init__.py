"""From a source program to a placed one: its instructions, their order, addresses and waits."""

from __future__ import annotations

from rngd_jit.compiler.lowering import lower
from rngd_jit.compiler.placing import compile_trace, dm_bytes, hbm_bytes, least_dm_bytes

__all__ = ["compile_trace", "dm_bytes", "hbm_bytes", "least_dm_bytes", "lower"]
