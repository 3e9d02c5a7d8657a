"""What the command line does, as functions that work in a notebook too."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rngd_jit.tools.disassembly import disasm
    from rngd_jit.tools.dot import graph
    from rngd_jit.tools.profiling import profile

__all__ = ["disasm", "graph", "profile"]

# Imported on first use: every pytest run loads this package, for its plugin.
_MODULES = {"disasm": "disassembly", "graph": "dot", "profile": "profiling"}


def __getattr__(name: str) -> object:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return list(__all__)
