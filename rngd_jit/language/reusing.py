"""Lets helpers that know nothing of each other share a copy of one tensor."""

from __future__ import annotations

from collections.abc import Callable, Hashable

from rngd_jit.language.recorder import current
from rngd_jit.language.stored import Tensor
from rngd_jit.language.tensors import DmTensor
from rngd_jit.source.effects import Fill, Flow, Move
from rngd_jit.source.program import Step, walk


def reused(source: Tensor, kind: Hashable, make: Callable[[], DmTensor]) -> DmTensor:
    """What `make` gave before for this source and kind of copy, if nothing has written to either since.

    A round of a rolled loop, or a branch, shares only its own copies.
    """
    level, key = current("a copy").levels[-1], (source, kind)
    if known := level.copies.get(key):
        copy, since = known
        steps = (each for each in walk(tuple(level.statements[since:])) if isinstance(each, Step))
        written = {
            e.target.buffer for step in steps for e in step.effects if isinstance(e, Move | Fill | Flow)
        }
        if written.isdisjoint((source._view.buffer, copy._view.buffer)):
            return copy  # type: ignore[no-any-return]
    made = make()
    level.copies[key] = made, len(level.statements)
    return made
