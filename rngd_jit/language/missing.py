"""Says what to write where a kernel asks a tensor, the context or a class of operations for what it lacks."""

from __future__ import annotations

import numpy as np

from rngd_jit.isa.vector import Operation
from rngd_jit.language.context import Context
from rngd_jit.language.fetch import BeginTensor
from rngd_jit.language.stored import NO_ARITHMETIC, Tensor
from rngd_jit.language.tensors import DmTensor, HbmTensor


def explain(error: AttributeError) -> None:
    """Rewrites Python's own message. Doing so afterwards costs the kernels that are right nothing."""
    owner, name = error.obj, error.name
    if not name or name.startswith("_"):
        return
    if isinstance(owner, type) and issubclass(owner, Operation):
        others = [
            f"{kind.__name__}.{name}" for kind in Operation.__subclasses__() if name in kind.__members__
        ]
        elsewhere = f". Other steps take {', '.join(others)}" if others else ""
        error.args = (f"{owner.__name__} has no {name}, only {', '.join(owner.__members__)}{elsewhere}",)
    elif isinstance(owner, Tensor | Context):
        known = ", ".join(each for each in dir(owner) if not each.startswith("_"))
        way = _way(name) if isinstance(owner, Tensor) else ""
        error.args = (f"{type(owner).__name__} has no {name}; {way or f'it has {known}'}",)


def _way(name: str) -> str:
    if hasattr(DmTensor, name):
        return "that is for a tensor in DM, as to_dm gives"
    if hasattr(HbmTensor, name):
        return "that is for a tensor in HBM, as to_hbm gives"
    if hasattr(BeginTensor, name):
        return "that is a step of a pass, which ctx.main.begin starts on a tensor in DM"
    if name in ("shape", "size", "ndim"):
        return "its mappings have the sizes, as in tensor.element.size"
    return NO_ARITHMETIC if hasattr(np.ndarray, name) else ""
