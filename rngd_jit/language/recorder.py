"""What a kernel has done so far while it is traced."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from rngd_jit.chip import Topology
from rngd_jit.errors import CapacityError, ConstraintError, Location, here
from rngd_jit.isa.instructions import Instruction
from rngd_jit.isa.memory import Buffer, Memory
from rngd_jit.isa.overlap import overlaps
from rngd_jit.isa.program import Probe

_current: ContextVar[Recorder | None] = ContextVar("recorder", default=None)


class Recorder:
    """Collects one kernel's buffers, instructions and probes."""

    def __init__(self, name: str, topology: Topology) -> None:
        self.name = name
        self.topology = topology
        self.instructions: list[Instruction] = []
        self.probes: dict[str, Probe] = {}
        self.regions: tuple[str, ...] = ()
        self._buffers = 0

    @contextmanager
    def recording(self) -> Iterator[None]:
        token = _current.set(self)
        try:
            yield
        finally:
            _current.reset(token)

    def check_current(self, what: str) -> None:
        """Refuses a tensor, stream or context that has outlived its kernel."""
        if _current.get() is not self:
            raise ConstraintError(
                f"{what} belongs to another trace, of kernel {self.name}, and is valid only inside that one; "
                "pass data between kernels as HBM arguments and results"
            )

    def allocate(self, memory: Memory, nbytes: int, label: str, location: Location | None = None) -> Buffer:
        """A new buffer. Whether it fits beside the others is the compiler's question."""
        if nbytes > memory.value:
            unit = "chip" if memory is Memory.HBM else "slice"
            raise CapacityError(
                f"{label} needs {nbytes:,} B of {memory.name} in each {unit}, which has {memory.value:,} B; "
                f"spread it over more {unit}s, or work on one tile at a time"
            )
        self._buffers += 1
        return Buffer(self._buffers - 1, memory, nbytes, label, location or here())

    def emit(self, kind: type[Instruction], **fields: Any) -> None:
        """Appends an instruction at the user's line."""
        instruction = kind(number=len(self.instructions), location=here(), regions=self.regions, **fields)
        for written in instruction.writes:
            for read in instruction.reads:
                if read.buffer is written.buffer and overlaps(read, written):
                    raise ConstraintError(
                        f"this {instruction.kind} writes cells of {written.buffer.label} that it also reads; "
                        "write to a new tensor, or to a tile that it does not read"
                    )
        self.instructions.append(instruction)


def current(what: str) -> Recorder:
    """The recorder of the kernel that is being traced."""
    recorder = _current.get()
    if recorder is None:
        raise ConstraintError(f"{what} works only inside a kernel: call it from a function under @device")
    return recorder


class Issuer:
    """One of `ctx.main`, `ctx.sub`, `ctx.tdma` and `ctx.pdma`."""

    def __init__(self, recorder: Recorder, name: str) -> None:
        self._recorder = recorder
        self._name = name

    def __repr__(self) -> str:
        return f"ctx.{self._name}"


def issuer(ctx: object, step: str, *legal: str) -> tuple[Recorder, str]:
    """The recorder and name of a context that a step was given, which must be one of `legal`."""
    if not isinstance(ctx, Issuer) or ctx._name not in legal:
        raise ConstraintError(f"{step} runs on {' or '.join(f'ctx.{name}' for name in legal)}, not {ctx!r}")
    ctx._recorder.check_current(repr(ctx))
    return ctx._recorder, ctx._name
