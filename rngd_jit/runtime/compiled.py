"""A traced kernel, and everything that is worked out from it at most once."""

from __future__ import annotations

import gc
from contextlib import contextmanager
from functools import cache, lru_cache, partial
from itertools import count
from numbers import Integral
from typing import TYPE_CHECKING, Any, NamedTuple

import attrs
import numpy as np

from rngd_jit import timing
from rngd_jit.chip import Topology
from rngd_jit.compiler import compile_trace, dm_bytes, hbm_bytes, least_dm_bytes, lower
from rngd_jit.compiler.overlapping import unrolling_advice
from rngd_jit.errors import ArgumentError, CapacityError, Location, warn
from rngd_jit.forking import Lock, at_fork, lazy
from rngd_jit.isa.control import For, Round
from rngd_jit.isa.memory import Buffer
from rngd_jit.isa.program import Program
from rngd_jit.isa.trace import Parameter
from rngd_jit.isa.unrolling import Unrolled
from rngd_jit.language import Context, HbmTensor
from rngd_jit.language.tracer import trace
from rngd_jit.runtime.signature import Signature, Structure, leaves, mapped, results_of
from rngd_jit.timing.models import for_release

if TYPE_CHECKING:
    from collections.abc import Callable, Iterator, Mapping

    from rngd_jit.machine import Executable, Executables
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


class Definition(NamedTuple):
    """A kernel as a list of parameters and a body, whichever language it is written in."""

    signature: Signature
    location: Location
    body: Callable[[Context, list[Any]], object]
    """Takes a traced value for each leaf of the parameters, and gives what `results_of` takes, or None."""
    may_unroll: bool = False
    """Whether its loops are unrolled, with a warning, if it fits in no other way."""


class Traceable:
    """A function for the device. `define` is called when it is first traced."""

    __name__: str

    def __init__(
        self,
        define: Callable[[], Definition],
        topology: Topology,
        macs: int | None = None,
        target: Target | None = None,
    ) -> None:
        self._define, self._topology, self._macs, self._target = define, topology, macs, target
        self._lock = Lock()
        self._traced: Compiled | None = None

    @property
    def _compiled(self) -> Compiled:
        with self._lock:
            if self._traced is None:
                definition = self._define()
                self._traced = Compiled(self, definition)
                self._define = lambda: definition  # the other may hold a factory's arrays
            return self._traced


class Compiled:
    @_uncollected()
    def __init__(self, kernel: Traceable, definition: Definition) -> None:
        self.signature = signature = definition.signature
        self.target = kernel._target
        self.results: Structure[int] | None = None
        """How what it returns is grouped. A leaf is a position in `source.results`."""

        def body(ctx: Context, tensors: list[Any]) -> list[HbmTensor]:
            if (returned := definition.body(ctx, tensors)) is None:
                return []
            results, positions = results_of(returned, definition.location), count()
            self.results = mapped(results, lambda _: next(positions))
            return leaves(results)

        self.source = trace(
            signature.name, kernel._topology, signature.tensors, body, definition.location, kernel._target
        )
        self.program = program = self._place(definition.may_unroll, kernel._macs, kernel._target)
        self.estimate = lru_cache(_KEPT)(partial(_estimate, program, kernel._target))
        self.executable_for = lru_cache(_KEPT)(
            partial(_executable, program, cache(partial(_executables, program)))
        )

    def _place(self, may_unroll: bool, macs: int | None, target: Target | None) -> Program:
        lowered = attrs.evolve(lower(self.source), useful_macs=macs)
        try:
            return compile_trace(lowered)
        except CapacityError as error:
            if not may_unroll or not any(isinstance(each, For | Round) for each in lowered.instructions):
                raise
            program = compile_trace(Unrolled(lowered, lowered.instructions, {}).whole())
            rolled = error.message.splitlines()[0].rstrip(":")
            remedy = f"the vendor's compiler needs #[unroll] on them. Rolled: {rolled}"
            problem = "this kernel fits only with its loops unrolled"
            if target and target.is_strict:
                raise CapacityError(f"{problem}; {remedy}", error.location) from None
            warn(f"{problem}, so it is timed that way; {remedy}", error.location)
            return program

    def scalars(self, given: Mapping[str, object] | None) -> Scalars:
        """A caller's values for some of the runtime scalars, checked."""
        trace = self.program.trace
        names = {parameter.name: parameter for parameter in trace.parameters if parameter.is_scalar}
        if given is not None and not hasattr(given, "items"):
            raise ArgumentError(f'scalars is a dict by parameter name, such as {{"live": 3}}, not {given!r}')
        values = {}
        for name, value in (given or {}).items():
            if name not in names:
                raise ArgumentError(
                    f"{trace.name} has no HbmScalar parameter {name!r}; it has {', '.join(names) or 'none'}"
                )
            values[name] = scalar_value(names[name], value)
        return tuple(sorted(values.items()))

    @lazy
    def written(self) -> frozenset[Buffer]:
        return frozenset(view.buffer for instruction in self.program for view in instruction.writes)

    @lazy
    def hbm_bytes(self) -> int:
        return hbm_bytes(self.program)

    @lazy
    def dm_bytes(self) -> int:
        return dm_bytes(self.program)

    @lazy
    def least_dm_bytes(self) -> int:
        return least_dm_bytes(self.program)


def scalar_value(parameter: Parameter, value: object) -> int:
    """A caller's value, which must be one of the scalar's type. A truth becomes 0 or 1."""
    dtype, is_truth = parameter.view.dtype, isinstance(value, bool | np.bool_)
    if dtype.name == "bool" and is_truth:
        return int(bool(value))
    if not is_truth and isinstance(value, Integral) and int(value) in dtype.range:
        return int(value)
    wanted = f"a whole number from {dtype.range[0]:,} to {dtype.range[-1]:,}"
    raise ArgumentError(
        f"the scalar `{parameter.name}` is {'True or False' if dtype.name == 'bool' else wanted}, "
        f"not {value!r:.60}"
    )


def _checked(program: Program, scalars: Scalars) -> dict[str, int]:
    values = dict(scalars)
    for requirement in program.trace.requirements:
        requirement.check(values)
    return values


@_uncollected()
def _estimate(
    program: Program, target: Target | None, model: timing.Model, scalars: Scalars
) -> timing.Timing:
    model, values = for_release(model, target.sdk if target else None), _checked(program, scalars)
    return timing.estimate(program, model, values, partial(unrolling_advice, program, model, values))


def _executables(program: Program) -> Executables:
    from rngd_jit.machine import Executables

    return Executables(program, _KEPT)


def _executable(program: Program, executables: Callable[[], Executables], scalars: Scalars) -> Executable:
    return executables()(_checked(program, scalars))
