"""A traced kernel, and everything that is worked out from it at most once."""

from __future__ import annotations

import gc
from contextlib import contextmanager
from functools import lru_cache, partial
from numbers import Integral
from types import FunctionType
from typing import TYPE_CHECKING

import attrs

from rngd_jit import timing
from rngd_jit.chip import Topology
from rngd_jit.compiler import compile_trace, hbm_bytes, lower
from rngd_jit.compiler.overlapping import unrolling_advice
from rngd_jit.dtypes import i32
from rngd_jit.errors import ArgumentError, CapacityError, warn
from rngd_jit.forking import Lock, at_fork, lazy
from rngd_jit.isa.control import For, Round
from rngd_jit.isa.memory import Buffer
from rngd_jit.isa.program import Program
from rngd_jit.isa.unrolling import Unrolled
from rngd_jit.language import Context, HbmScalar, HbmTensor
from rngd_jit.language.tracer import trace
from rngd_jit.runtime.scope import definition, read_annotations, visible_names
from rngd_jit.runtime.signature import Signature, flatten_results

if TYPE_CHECKING:
    from collections.abc import Callable, Iterator, Mapping

    from rngd_jit.machine import Executable
    from rngd_jit.sdk.versions import Target

Scalars = tuple[tuple[str, int], ...]
"""Values of runtime scalars, sorted by name."""

_KEPT = 32
"""How many estimates, and how many encoded programs, a kernel keeps for the values of its scalars."""
_MANY_OBJECTS = 10_000


@contextmanager
def _uncollected() -> Iterator[None]:
    """All that is built here stays alive, and the collector would spend a quarter of the time on it."""
    if gc.isenabled():
        _paused.append(None)
        gc.disable()
    try:
        yield
    finally:
        _resume()


def _resume() -> None:
    if _paused:
        _paused.clear()
        if gc.get_count()[0] > _MANY_OBJECTS and not gc.get_freeze_count():
            gc.freeze()  # with the next line, it makes them all old without a search
            gc.unfreeze()
        gc.enable()


_paused: list[None] = []
"""Not empty while it is we who have stopped the collector."""
at_fork(after_in_child=_resume)


class Traceable:
    """A function for the device. `source` is that function under any other decorators."""

    __name__: str
    _may_unroll = False
    """Whether its loops are unrolled, with a warning, if it fits in no other way."""

    def __init__(
        self,
        function: Callable[..., object],
        source: FunctionType,
        topology: Topology,
        macs: int | None = None,
        target: Target | None = None,
    ) -> None:
        self._target = target
        self._function, self._source, self._topology, self._macs = function, source, topology, macs
        self._names, self._lock = visible_names(source), Lock()
        self._traced: Compiled | None = None
        read_annotations(source)

    @property
    def _compiled(self) -> Compiled:
        with self._lock:
            if self._traced is None:
                self._traced = Compiled(self)
                self._names = {}  # they may hold the factory's arrays
            return self._traced


class Compiled:
    @_uncollected()
    def __init__(self, kernel: Traceable) -> None:
        function, source = kernel._function, kernel._source
        location = definition(source)
        self.signature = Signature(source, kernel._names, location)
        self.returns_tuple = False

        def body(ctx: Context, tensors: list[HbmTensor | HbmScalar]) -> list[HbmTensor]:
            returned = function(ctx, *self.signature.pack(tensors))
            self.returns_tuple = returned is not None and not isinstance(returned, HbmTensor)
            return [] if returned is None else flatten_results(returned, location)

        self.source = trace(
            source.__name__, kernel._topology, self.signature.tensors, body, location, kernel._target
        )
        self.program = program = self._place(kernel._may_unroll, kernel._macs)
        self.estimate = lru_cache(_KEPT)(partial(_estimate, program))
        self.executable_for = lru_cache(_KEPT)(partial(_executable, program))

    def _place(self, may_unroll: bool, macs: int | None) -> Program:
        lowered = attrs.evolve(lower(self.source), useful_macs=macs)
        try:
            return compile_trace(lowered)
        except CapacityError as error:
            if not may_unroll or not any(isinstance(each, For | Round) for each in lowered.instructions):
                raise
            program = compile_trace(Unrolled(lowered, lowered.instructions, {}).whole())
            warn(
                "this kernel fits only with its loops unrolled, so it is timed that way; the "
                "vendor's compiler "
                f"needs #[unroll] on them. Rolled: {error.message.splitlines()[0].rstrip(':')}",
                error.location,
            )
            return program

    def scalars(self, given: Mapping[str, object] | None) -> Scalars:
        """A caller's values for some of the runtime scalars, checked."""
        trace = self.program.trace
        names = [parameter.name for parameter in trace.parameters if parameter.is_scalar]
        if given is not None and not hasattr(given, "items"):
            raise ArgumentError(f'scalars is a dict by parameter name, such as {{"live": 3}}, not {given!r}')
        values = {}
        for name, value in (given or {}).items():
            if name not in names:
                raise ArgumentError(
                    f"{trace.name} has no HbmScalar parameter {name!r}; it has {', '.join(names) or 'none'}"
                )
            values[name] = scalar_value(name, value)
        return tuple(sorted(values.items()))

    @lazy
    def written(self) -> frozenset[Buffer]:
        return frozenset(view.buffer for instruction in self.program for view in instruction.writes)

    @lazy
    def hbm_bytes(self) -> int:
        return hbm_bytes(self.program)


def scalar_value(name: str, value: object) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) not in i32.range:
        raise ArgumentError(
            f"the scalar `{name}` is a whole number from {i32.range[0]:,} to {i32.range[-1]:,}, "
            f"not {value!r:.60}"
        )
    return int(value)


def _checked(program: Program, scalars: Scalars) -> dict[str, int]:
    values = dict(scalars)
    for requirement in program.trace.requirements:
        requirement.check(values)
    return values


@_uncollected()
def _estimate(program: Program, model: timing.Model, scalars: Scalars) -> timing.Timing:
    values = _checked(program, scalars)
    return timing.estimate(program, model, values, partial(unrolling_advice, program, model, values))


def _executable(program: Program, scalars: Scalars) -> Executable:
    from rngd_jit.machine import Executable

    return Executable(program, scalars=_checked(program, scalars))
