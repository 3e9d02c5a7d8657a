"""A kernel's first parameter."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager

from rngd_jit.errors import ConstraintError, MappingError
from rngd_jit.language import control
from rngd_jit.language.checks import expect
from rngd_jit.language.fetch import BeginTensor
from rngd_jit.language.host_code import drops_result
from rngd_jit.language.parallel_copy import ParallelCopies
from rngd_jit.language.recorder import Issuer, Operand, Recorder, doubt, step
from rngd_jit.language.scalars import RuntimeBool, RuntimeInt, Whole, truth
from rngd_jit.language.stored import SliceTensor, readable
from rngd_jit.language.stream import Stream
from rngd_jit.language.tensors import DmTensor
from rngd_jit.language.views import whole_number
from rngd_jit.mapping import Axis, digits, m
from rngd_jit.origin import frames_within
from rngd_jit.source.effects import Watch


class TuContext(ParallelCopies):
    """`ctx.main` or `ctx.sub`: a queue of passes through the Tensor Unit."""

    def begin(self, tensor: DmTensor) -> BeginTensor:
        """Starts a pass over a tensor in DM."""
        return BeginTensor(self._stream(tensor, "the tensor of begin"))

    def begin_interleaved(self, lhs: DmTensor, rhs: DmTensor, axis: Axis) -> BeginTensor:
        """Starts a pass over two tensors of one type and layout. `axis` is 0 for `lhs` and 1 for `rhs`."""
        stream = self._stream(lhs, "the first tensor of begin_interleaved")
        first, second = stream.sources[0], readable(rhs, DmTensor, "the second tensor of begin_interleaved")
        if expect(axis, Axis, "the axis of begin_interleaved").size != 2:
            raise ConstraintError(
                f"a fetch interleaves 2 tensors, but the axis {axis} has {axis.size} indices; give it 2"
            )
        if first.dtype != second.dtype:
            raise ConstraintError(
                f"interleaved tensors have one type, not {first.dtype} and {second.dtype}; cast one of them "
                "in a pass of its own"
            )
        if not stream.space.holds(second) or lhs.element != rhs.element:
            raise MappingError(
                f"one sequencer reads both interleaved tensors, so they share their mappings, but the first "
                f"has {lhs._space}, element {lhs.element!r} and the second has {rhs._space}, element "
                f"{rhs.element!r}; move one with to_dm, or rename its axes with reshape"
            )
        if digits.mentions(axis.terms, first.terms):
            raise MappingError(f"the interleaved tensors already have the axis {axis}; use a new axis of 2")
        return BeginTensor(stream.then(sources=(first, second), time=axis), axis)

    def _stream(self, tensor: DmTensor, what: str) -> Stream:
        self._recorder.check_current(repr(self))
        view = readable(tensor, DmTensor, what)
        return Stream(
            recorder=self._recorder,
            queue="main" if self._name == "main" else "sub",
            sources=(view,),
            dtype=view.dtype,
            space=tensor._space,
            time=m[1],
            packet=tensor.element,
        )


class Context(Operand):
    """The queues that a kernel issues work to. `@device` makes it and passes it in."""

    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder
        self.main = TuContext(recorder, "main")
        """Drives every engine."""
        self.sub = TuContext(recorder, "sub")
        """Runs beside Main, 8 B a cycle and without the contraction engine."""
        self.tdma = Issuer(recorder, "tdma")
        """The tensor DMA, for HBM and DM."""
        self.pdma = Issuer(recorder, "pdma")
        """The PCIe DMA, for HBM alone."""
        self.topology = recorder.topology
        """The device's chips, clusters and slices, for code that picks its own layout."""

    def _as_operand(self, recorder: Recorder) -> str:
        return "ctx"

    def range(self, n: Whole) -> control.Range:
        """`for i in ctx.range(n):` is a loop that stays rolled, as the vendor's `for` does.

        Rounds do not overlap, and pass data only through tensors made before the loop. The index takes
        `+ - * // %` and comparisons, and serves as a tile's start. Python's own `range` unrolls.
        """
        self._recorder.check_current("ctx")
        if isinstance(n, RuntimeInt):
            raise ConstraintError(
                f"a rolled loop has a fixed number of rounds, and only the device knows `{n._value}`; loop "
                "over the most that it can be, and guard the body with `with ctx.when(index < count):`"
            )
        return control.Range(self._recorder, whole_number(n, "the number of a loop's rounds"))

    def when(self, condition: RuntimeBool | bool) -> AbstractContextManager[None]:
        """`with ctx.when(i < count):` runs its body where a comparison holds on the device.

        The body's Python runs once in any case, so it may neither jump out nor set a variable for later.
        """
        self._recorder.check_current("ctx")
        return control.Branch(self._recorder, truth(condition, "the condition of ctx.when"))

    @step
    def probe(self, name: str, tensor: SliceTensor) -> None:
        """Puts an on-chip tensor's value at this point into `run.probes[name]`. It costs no cycles.

        In a rolled loop, the array has one more dimension in front, for the times that the probe is reached.
        """
        recorder = self._recorder
        recorder.check_current("ctx")
        if expect(name, str, "a probe's name") in recorder.probes:
            raise ConstraintError(f"there is already a probe named {name!r}; give each one its own name")
        if not isinstance(tensor, SliceTensor):
            raise ConstraintError(
                f"a probe reads a DmTensor, SpmTensor, TrfTensor or VrfTensor, not {tensor!r}"
            )
        view = readable(tensor, SliceTensor, "the tensor of probe")
        recorder.probes |= {name}
        recorder.emit(Watch(name, view))

    def span(self, name: str) -> AbstractContextManager[None]:
        """`with ctx.span(name):` labels the instructions inside, for `timing.regions[name]`."""
        self._recorder.check_current("ctx")
        if (caller := next(frames_within(self._recorder.stacks.tracer), None)) and drops_result(caller):
            doubt("ctx.span labels only the body of a with statement; write `with ctx.span(name):`")
        return _region(self._recorder, expect(name, str, "a span's name"))


@contextmanager
def _region(recorder: Recorder, name: str) -> Iterator[None]:
    outer = recorder.regions
    recorder.regions = outer if name in outer else (*outer, name)
    try:
        yield
    finally:
        recorder.regions = outer
