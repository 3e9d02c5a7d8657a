"""Keeps what a kernel does while it is traced, step by step, as its source program."""

from __future__ import annotations

import enum
import functools
import inspect
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from math import prod
from types import FrameType
from typing import Any, NamedTuple, ParamSpec, TypeVar

import attrs

from rngd_jit.chip import Topology
from rngd_jit.dtypes import DType
from rngd_jit.errors import (
    CapacityError,
    ConstraintError,
    KernelError,
    Location,
    MappingError,
    here,
    warning_once,
)
from rngd_jit.isa.index import Counter, Int, Truth
from rngd_jit.isa.memory import Buffer, Memory
from rngd_jit.isa.rounds import Requirement, Scope
from rngd_jit.isa.switch_config import SwitchConfig
from rngd_jit.language.drawing import pictured_step
from rngd_jit.language.namesakes import name_namesakes
from rngd_jit.mapping import Mapping
from rngd_jit.origin import Stack, Stacks
from rngd_jit.sdk.spellings import Misspelling, misspelt
from rngd_jit.sdk.versions import EVERY, V0_6, V0_8, Releases, Sdk, Target
from rngd_jit.source.effects import Effect
from rngd_jit.source.program import Block, Statement, Step
from rngd_jit.unrolled import Length

P = ParamSpec("P")
T = TypeVar("T")

MAX_ROUNDS = 1 << 22
"""Of all of a kernel's rolled loops and branches together. An estimate holds a few numbers for each."""

Doubts = tuple[tuple[str, Location], ...]
"""The arguments of the warnings that a trace will give if it succeeds."""

_current: ContextVar[Recorder | None] = ContextVar("recorder", default=None)


@attrs.define(eq=False)
class Level:
    """The kernel's body, a round of a loop or a branch. What is made in one is valid while that is open."""

    scope: Scope
    location: Location | None = None
    statements: list[Statement] = attrs.Factory(list)
    is_open: bool = True
    copies: dict[object, tuple[Any, int]] = attrs.Factory(dict)
    """Those that `reused` has made here, each with the number of statements by then."""

    def check_open(self, what: str) -> None:
        if self.is_open:
            return
        if isinstance(self.scope[-1], Counter):
            raise ConstraintError(
                f"this {what} belongs to a round of the loop at {self.location}, and a Python variable has "
                "carried it to the next round or out of the loop. Rounds pass data only through tensors made "
                "before the loop: write into one with commit_view or to_dm_view, or unroll with range"
            )
        raise ConstraintError(
            f"this {what} was made under the ctx.when at {self.location}, and does not exist where that is "
            "skipped; make a tensor before the branch, and write into it with commit_view or to_dm_view"
        )


class Operand:
    """Something that a source program holds in another form."""

    __slots__ = ()
    _precedents: dict[object, Precedent] | None = None
    """Shared by streams that differ only in the buffers that they read."""

    def _as_operand(self, recorder: Recorder) -> object:
        raise TypeError(f"{type(self).__name__} is no operand")


class Result(Operand):
    """What a step gives."""

    __slots__ = ()

    def _adopt(self, recorder: Recorder) -> Any:
        """Makes it a value of the open level, and gives its form in the source program."""


class Checkpoint(NamedTuple):
    values: int
    buffers: int
    rounds: int
    issued: int
    requirements: tuple[Requirement, ...]
    probes: frozenset[str]
    doubts: Doubts


class Recorder:
    """`tracer` is the frame that calls the kernel's function."""

    def __init__(self, name: str, topology: Topology, tracer: FrameType, target: Target | None) -> None:
        self.name, self.topology, self.stacks = name, topology, Stacks(tracer)
        self.target = target
        self.levels = [Level(())]
        self.regions: tuple[str, ...] = ()
        self.values = self.buffers = self._rounds = self.issued = 0
        self.length = Length(tracer)
        self.requirements: tuple[Requirement, ...] = ()
        self.probes: frozenset[str] = frozenset()
        self.doubts: Doubts = ()
        self.precedents: dict[object, dict[object, Precedent]] = {}
        """For each kind of stream that a pass has begun with."""
        self._effects: list[Effect] | None = None
        """Of the step that is under way."""

    @property
    def sdk(self) -> Sdk | None:
        """The release that the kernel is written for, if it names or pins one."""
        return self.target.sdk if self.target else None

    @contextmanager
    def recording(self) -> Iterator[None]:
        token = _current.set(self)
        try:
            with warning_once():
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
        if nbytes > memory.capacity:
            unit = "chip" if memory is Memory.HBM else "slice"
            raise CapacityError(
                f"{label} needs {nbytes:,} B of {memory.name} in each {unit}, which has "
                f"{memory.capacity:,} B; spread it over more {unit}s, or work on one tile at a time"
            )
        self.buffers += 1
        return Buffer(self.buffers - 1, memory, nbytes, label, location or here())

    def emit(self, effect: Effect) -> None:
        assert self._effects is not None
        self._effects.append(effect)

    def operand(self, given: Any) -> object:
        if isinstance(given, Operand):
            return given._as_operand(self)
        if isinstance(given, Mapping):
            return given
        if isinstance(given, list | tuple):
            return tuple(map(self.operand, given))
        return self.operand(given.tolist()) if hasattr(given, "tolist") else given

    def append(self, statement: Statement) -> None:
        self.levels[-1].statements.append(statement)

    def stack(self) -> Stack:
        return self.stacks.current(sys._getframe(1))

    def open(self, guard: Counter | Truth) -> Level:
        """Starts a loop's round or a branch."""
        level = Level((*self.levels[-1].scope, guard), here())
        self._rounds += prod(each.trips for each in level.scope if isinstance(each, Counter))
        if self._rounds > MAX_ROUNDS:
            raise ConstraintError(
                f"the kernel's rolled loops and branches come to {self._rounds:,} rounds in all, past the "
                f"limit of {MAX_ROUNDS:,}; work on larger tiles, or launch it for a part at a time"
            )
        self.levels.append(level)
        return level

    def close(self, level: Level) -> Block:
        if (unfinished := self.levels[-1]) is not level:
            raise ConstraintError(
                "this loop was left before its end, but a rolled loop has no break or return; guard its body "
                "with ctx.when, or unroll it with range",
                unfinished.location,
            )
        self.abandon(level)
        return tuple(level.statements)

    def abandon(self, level: Level) -> None:
        while level.is_open:
            self.levels.pop().is_open = False

    def checkpoint(self) -> Checkpoint:
        return Checkpoint(
            self.values, self.buffers, self._rounds, self.issued, self.requirements, self.probes, self.doubts
        )

    def rewind(self, checkpoint: Checkpoint) -> None:
        self.values, self.buffers, self._rounds, self.issued = checkpoint[:4]
        self.requirements, self.probes, self.doubts = checkpoint[4:]


def active() -> Recorder | None:
    return _current.get()


def current(what: str) -> Recorder:
    """The recorder of the kernel that is being traced."""
    if (recorder := active()) is None:
        raise ConstraintError(f"{what} works only inside a kernel: call it from a function under @device")
    return recorder


def doubt(message: str, releases: Releases = EVERY) -> None:
    """Warns of a step that runs here, and may not on a card. An error anywhere in the trace comes first.

    A kernel that has no release is warned only of what is in doubt in all of them.
    """
    recorder = current("a step")
    if releases != EVERY:
        if recorder.sdk not in releases:
            return
        message = f"with SDK {recorder.sdk}, {message}"
    warning = message, here()
    if warning not in recorder.doubts:
        recorder.doubts += (warning,)


def forbid(message: str, releases: Releases = EVERY, *, doubted: Releases | None = None) -> None:
    """Holds a step that runs here to a rule of the vendor's SDK, which those releases have.

    It is an error if the user named one of them, and a warning if a crate pins one. A kernel that has no
    release is warned only of what all of them refuse. The `doubted` releases may have the rule too, so
    they get the warning, and so does a kernel that has none.
    """
    target = current("a step").target
    if target and target.is_strict and target.sdk in releases:
        raise ConstraintError(message if releases == EVERY else f"with SDK {target.sdk}, {message}")
    is_doubted = doubted and (not target or target.sdk in doubted)
    doubt(message, EVERY if is_doubted else releases)


def refuse_spelling(found: Misspelling | None, is_new: bool = False) -> None:
    """Of a kernel that has a release. `is_new` says that the first rngd-jit could not read this spelling.

    That one read crates up to SDK 0.8 in any spelling that it knew, so such a crate is only warned.
    """
    if found and (target := current("a step").target):
        if target.is_strict or target.sdk > V0_8 or is_new:
            raise ConstraintError(found.message)
        doubt(found.message)


def require(condition: Truth, subject: Int, explain: Callable[[Any], KernelError]) -> None:
    """Holds a number to a rule: now, in every round, and at the launch if a runtime scalar has a say."""
    if condition is True:
        return
    if (tracing := active()) and any(guard is False for guard in tracing.levels[-1].scope):
        return  # the step is never taken
    if condition is False:
        raise explain(subject)
    recorder = current("a loop's index or a runtime scalar")
    requirement = Requirement(recorder.levels[-1].scope, condition, subject, explain, here())
    requirement.check({})
    if requirement.scalars:
        recorder.requirements += (requirement,)


def step(function: Callable[P, T]) -> Callable[P, T]:
    """Records each call that a kernel makes of a function. The steps that it calls itself are part of it."""
    name, names = function.__name__, tuple(inspect.signature(function).parameters)
    is_method = names[0] == "self"

    @functools.wraps(function)
    def recorded(*args: Any, **kwargs: Any) -> Any:
        recorder = _current.get()
        if recorder is None or recorder._effects is not None:
            return function(*args, **kwargs)
        stack = recorder.stacks.current(sys._getframe(1))
        precedents = getattr(args[0], "_precedents", None) if args and not kwargs else None
        result: Any
        if precedents is not None:
            key = (name, id(stack), *map(id, args[1:]))
            if known := precedents.get(key):
                operands = {**known.step.operands, names[0]: args[0]._as_operand(recorder)}
                result, value = known.result._again(args[0], recorder)
                recorder.append(Step(name, operands, value, (), stack, recorder.regions))
                return result
        operands = dict(zip(names, map(recorder.operand, args), strict=False))
        for keyword, given in kwargs.items():
            operands[keyword] = recorder.operand(given)
        effects = recorder._effects = []
        buffers, doubts = recorder.buffers, recorder.doubts
        try:
            if recorder.target and is_method:
                found = misspelt(type(args[0]).__name__, name, recorder.target.sdk)
                refuse_spelling(found, is_new=bool(found and found.releases.first > V0_6))
            result = function(*args, **kwargs)
        except KernelError as error:
            recorder.doubts = doubts  # the kernel may catch this, and try another way
            name_namesakes(error, operands.values())
            if isinstance(error, MappingError):
                error._pictured.append(functools.partial(pictured_step, name, operands))
            raise
        finally:
            recorder._effects = None
        if effects:
            recorder.issued += len(effects)
            recorder.length.check(recorder.issued, len(effects), stack)
        value = None if result is None else result._adopt(recorder)
        recorder.append(made := Step(name, operands, value, (*effects,), stack, recorder.regions))
        is_pure = not effects and recorder.buffers == buffers and recorder.doubts is doubts
        if precedents is not None and is_pure and result is not args[0] and all(map(_is_plain, args[1:])):
            precedents[key] = Precedent(made, result, args)
        return result

    vars(recorded)["is_step"] = True
    return recorded


def no_step(function: Callable[P, T]) -> Callable[P, T]:
    """For a public method that is no part of a kernel."""
    vars(function)["is_step"] = False
    return function


class Precedent(NamedTuple):
    """A step that only turned one stream into another, and so needs no checking when a like stream takes it.

    Precedents go by the identity of the stack and of the arguments, so each keeps its own alive.
    """

    step: Step
    result: Any
    arguments: tuple[object, ...]


class Constant:
    """An argument that cannot change, and holds no tensor."""

    __slots__ = ()


_PLAIN = (int, float, enum.Enum, Mapping, DType, Constant, SwitchConfig)


def _is_plain(argument: object) -> bool:
    """Whether it cannot change, and stands for no tensor."""
    return argument is None or isinstance(argument, _PLAIN)


class Steps:
    """Every public method of a subclass is a step."""

    __slots__ = ()

    def __init_subclass__(cls) -> None:
        for name, member in list(vars(cls).items()):
            function = member.__func__ if isinstance(member, staticmethod) else member
            if inspect.isfunction(function) and not name.startswith("_") and not hasattr(function, "is_step"):
                setattr(cls, name, step(function) if function is member else staticmethod(step(function)))


class Issuer(Steps, Operand):
    """One of `ctx.main`, `ctx.sub`, `ctx.tdma` and `ctx.pdma`."""

    def __init__(self, recorder: Recorder, name: str) -> None:
        self._recorder = recorder
        self._name = name

    def _as_operand(self, recorder: Recorder) -> str:
        return self._name

    def __repr__(self) -> str:
        return f"ctx.{self._name}"


def issuer(ctx: object, step: str, *legal: str) -> tuple[Recorder, str]:
    """The recorder and name of a context that a step was given, which must be one of `legal`."""
    if not isinstance(ctx, Issuer) or ctx._name not in legal:
        raise ConstraintError(f"{step} runs on {' or '.join(f'ctx.{name}' for name in legal)}, not {ctx!r}")
    ctx._recorder.check_current(repr(ctx))
    return ctx._recorder, ctx._name
