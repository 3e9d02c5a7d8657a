"""Digests of the two things that decide an estimate: the model, and the kernel apart from it."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable, Iterator, Mapping
from functools import cache
from pathlib import Path

from rngd_jit.isa.control import Sync
from rngd_jit.isa.instructions import Setup
from rngd_jit.isa.listing import Listing
from rngd_jit.isa.memory import Buffer
from rngd_jit.isa.trace import Trace
from rngd_jit.testing.baseline import Provenance
from rngd_jit.timing import Model, Timing

MODEL_SOURCE = ("chip.py", "compiler/**/*.py", "isa/**/*.py", "mapping/**/*.py", "timing/**/*.py")
"""All the code between a kernel's instructions and its cycles. A revision is derived from it, so that none
can be forgotten."""
_PACKAGE = Path(__file__).parent.parent


def _digest(texts: Iterable[str]) -> str:
    return hashlib.sha256("\0".join(texts).encode(errors="backslashreplace")).hexdigest()[:12]


@cache
def revision(model: Model, package: Path = _PACKAGE) -> str:
    """The same on every computer, whatever its line endings."""
    files = sorted((file for pattern in MODEL_SOURCE for file in package.glob(pattern)), key=Path.as_posix)
    return _digest([repr(model), *(file.read_text(encoding="utf-8") for file in files)])


def _asked_for(trace: Trace, scalars: Mapping[str, int]) -> Iterator[str]:
    """What the author wrote: no order, addresses or set-up, which are the model's, and no names or lines."""
    yield f"{trace.topology} {sorted(scalars.items())}"
    listing = Listing(trace)
    listing.names = {}
    numbers: dict[Buffer, int] = {}
    for step in trace.instructions:
        if not isinstance(step, Setup | Sync):
            views = (view for view in step.reads + step.writes if view not in step.needs)
            buffers = [numbers.setdefault(view.buffer, len(numbers)) for view in views]
            yield f"{step.queue} {step.kind} {buffers} {' | '.join(listing.fields(step))}"


def provenance(timing: Timing) -> Provenance:
    """A `Timing` that is not straight from an estimate, such as a schedule file's, has no digests."""
    if (made := timing._made_from) is None:
        return Provenance(timing.model, "", "")
    return Provenance(timing.model, revision(made.model), _digest(_asked_for(made.trace, made.scalars)))
