"""The CPU that engines are compiled for: this one, or that of `NUMBA_CPU_NAME` and `NUMBA_CPU_FEATURES`."""

from __future__ import annotations

from functools import cache
from typing import NamedTuple

from numba.core.registry import cpu_target


class Cpu(NamedTuple):
    triple: str
    name: str
    flags: str
    """As LLVM spells them: `+avx2,-avx512f`."""

    @property
    def features(self) -> frozenset[str]:
        return frozenset(flag[1:] for flag in self.flags.split(",") if flag.startswith("+"))


@cache
def target() -> Cpu:
    return Cpu(*cpu_target.target_context.codegen().magic_tuple())
