"""A kernel's first parameter."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager

from rngd_jit.errors import ConstraintError
from rngd_jit.isa.program import Probe
from rngd_jit.language.checks import expect
from rngd_jit.language.fetch import BeginTensor
from rngd_jit.language.recorder import Issuer, Recorder
from rngd_jit.language.stream import Stream
from rngd_jit.language.tensors import DmTensor, SliceTensor, readable
from rngd_jit.mapping import m


class TuContext(Issuer):
    """`ctx.main` or `ctx.sub`: a queue of passes through the Tensor Unit."""

    def begin(self, tensor: DmTensor) -> BeginTensor:
        """Starts a pass over a tensor in DM."""
        self._recorder.check_current(repr(self))
        view = readable(tensor, DmTensor, "the tensor of begin")
        return BeginTensor(
            Stream(
                recorder=self._recorder,
                queue="main" if self._name == "main" else "sub",
                sources=(view,),
                dtype=view.dtype,
                space=tensor._space,
                time=m[1],
                packet=tensor.element,
            )
        )


class Context:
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

    def probe(self, name: str, tensor: SliceTensor) -> None:
        """Puts a DM, TRF or VRF tensor's value at this point into `run.probes[name]`. It costs no cycles."""
        recorder = self._recorder
        recorder.check_current("ctx")
        if expect(name, str, "a probe's name") in recorder.probes:
            raise ConstraintError(f"there is already a probe named {name!r}; give each one its own name")
        if not isinstance(tensor, SliceTensor):
            raise ConstraintError(f"a probe reads a DmTensor, TrfTensor or VrfTensor, not {tensor!r}")
        view = readable(tensor, SliceTensor, "the tensor of probe")
        recorder.probes[name] = Probe(name, view, len(recorder.instructions))

    def span(self, name: str) -> AbstractContextManager[None]:
        """`with ctx.span(name):` labels the instructions inside, for `timing.regions[name]`."""
        self._recorder.check_current("ctx")
        return _region(self._recorder, expect(name, str, "a span's name"))


@contextmanager
def _region(recorder: Recorder, name: str) -> Iterator[None]:
    outer = recorder.regions
    recorder.regions = outer if name in outer else (*outer, name)
    try:
        yield
    finally:
        recorder.regions = outer
