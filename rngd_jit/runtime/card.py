"""The emulated card, and what a launch on it gives."""

from __future__ import annotations

import operator
import os
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any, SupportsIndex

import attrs
import numpy as np

from rngd_jit.chip import Topology
from rngd_jit.dtypes import DType
from rngd_jit.errors import ArgumentError, MappingError, here
from rngd_jit.isa.memory import Buffer, Memory, View
from rngd_jit.language.space import space
from rngd_jit.language.tracer import check_not_nested, resident_bytes
from rngd_jit.mapping import Mapping, MappingLike, Padding, as_mapping, m, pad
from rngd_jit.mapping.digits import repeated
from rngd_jit.mapping.notation import notation
from rngd_jit.runtime.arguments import Argument, bind, device_bytes, host_array, scalars_of
from rngd_jit.runtime.arrays import DeviceArray, Hbm, Held, Storage, blocks
from rngd_jit.runtime.check import Memories, check_defined, remember
from rngd_jit.runtime.compiled import Compiled, Scalars, Traceable
from rngd_jit.runtime.layout import layout_of, start_of
from rngd_jit.runtime.resident import Dm, DmArray
from rngd_jit.runtime.values import Array, Bytes
from rngd_jit.timing.models import SILICON

if TYPE_CHECKING:
    from rngd_jit.machine import Outcome
    from rngd_jit.timing import Timing


@attrs.frozen(eq=False)
class Run:
    """A finished launch."""

    outputs: tuple[DeviceArray, ...]
    """What the kernel returned, still in HBM."""
    probes: dict[str, Array]
    """The value of each `ctx.probe`, as a logical array."""
    _compiled: Compiled = attrs.field(repr=False)
    _scalars: Scalars = attrs.field(default=(), repr=False)

    @property
    def timing(self) -> Timing:
        """Its cycles, under the silicon model and with this launch's runtime scalars."""
        return self._compiled.estimate(SILICON, self._scalars)


class Device:
    """An emulated card of `chip` chips with `pe` PEs each. Devices share no state.

    Slices run on `threads` host threads, by default one for each core. Results never depend on their number.
    With `check`, a launch first runs five more times to look for undefined values in its live outputs.
    """

    def __init__(self, chip: int = 1, pe: int = 8, threads: int | None = None, check: bool = False) -> None:
        self._check = check
        self._topology = Topology(chip, pe)
        self._threads = _thread_count(threads)
        self._hbm, self._dm = Hbm(), Dm()
        self._on_chip: dict[int, Bytes] = {}

    @property
    def chip(self) -> int:
        """The number of chips."""
        return self._topology.chips

    @property
    def pe(self) -> int:
        """The number of PEs on each chip."""
        return self._topology.pes

    @property
    def threads(self) -> int:
        """The number of host threads that run its slices."""
        return self._threads

    @property
    def check(self) -> bool:
        """Whether its launches look for undefined values."""
        return self._check

    def upload(
        self, array: object, dtype: DType, mapping: MappingLike, *, chip: MappingLike | None = None
    ) -> DeviceArray:
        """Copies a logical array to HBM. Without a `chip` mapping it lies on the first chip."""
        view, what = self._declare(dtype, mapping, chip), "the uploaded array"
        with self._hbm.room_for(blocks(view.buffer), what), _ieee_floats():
            data = device_bytes(host_array(array, view, what), view, what, borrow=False)
            return self._keep(view, data, Padding.Top, Padding.Bottom)

    def zeros(self, dtype: DType, mapping: MappingLike, *, chip: MappingLike | None = None) -> DeviceArray:
        """An array in HBM whose bytes are all zero."""
        view = self._declare(dtype, mapping, chip)
        with self._hbm.room_for(blocks(view.buffer), "the array of zeros"):
            return self._keep(view, np.zeros(self.chip * view.buffer.nbytes, np.uint8))

    def upload_bytes(
        self, data: object, dtype: DType, mapping: MappingLike, *, chip: MappingLike | None = None
    ) -> DeviceArray:
        """Copies bytes that already have the device's layout, chip after chip and with their padding.

        4-bit elements lie two to a byte, the first in the low half.
        """
        view = self._declare(dtype, mapping, chip)
        with self._hbm.room_for(blocks(view.buffer), "the uploaded data"):
            given, wanted = _copy_bytes(data), self.chip * view.buffer.nbytes
        if given.size != wanted:
            chips = f" on each of {self.chip} chips" if self.chip > 1 else ""
            raise ArgumentError(
                f"the uploaded data has {given.size:,} B, but {dtype}, {view.element!r}{chips} takes "
                f"{wanted:,} B, padding included"
            )
        return self._keep(view, given)

    def alloc_dm(
        self,
        dtype: DType,
        cluster: MappingLike,
        slice: MappingLike,
        element: MappingLike,
        *,
        chip: MappingLike | None = None,
    ) -> DmArray:
        """A tensor that stays in DM, for `DmTensor` parameters. Its cells are undefined until a kernel
        writes them. Every kernel that is launched here has that much less DM, until it is freed."""
        where, element = space(self._topology, chip, cluster, slice), as_mapping(element)
        _check_declared(dtype, Memory.DM, where.mapping, element)
        buffer = Buffer(0, Memory.DM, resident_bytes(dtype, element), f"{dtype} {element!r}", here())
        return DmArray(self._dm, View(buffer, dtype, where.mapping, element), where, self._check)

    def launch(self, kernel: Traceable, /, *args: object, **kwargs: object) -> Run:
        """Runs a kernel on host arrays or this device's own. Those that it writes are updated in place.

        A launch that fails leaves host arrays as they were; one on the device may be partly written.
        """
        if not isinstance(kernel, Traceable):
            raise ArgumentError(
                f"launch takes a Kernel first, which @device makes, not a {type(kernel).__name__}"
            )
        check_not_nested(kernel.__name__, (*args, *kwargs.values()))
        if kernel._topology != self._topology:
            raise ArgumentError(
                f"{kernel.__name__} is written for {kernel._topology}, but this device has {self._topology}; "
                f"launch it on Device({kernel._topology})"
            )
        compiled = kernel._compiled
        arguments = bind(compiled, compiled.signature.unpack(args, kwargs), (self._hbm, self._dm))
        staged = (a.parameter.view.buffer for a in arguments if not isinstance(a.value, Held))
        self._dm.admit(compiled, [buffer for buffer in staged if buffer.memory is Memory.DM])
        resident = sum(
            blocks(a.parameter.view.buffer) for a in arguments if isinstance(a.in_place, DeviceArray)
        )
        with self._hbm.room_for(compiled.hbm_bytes - resident, kernel.__name__), _ieee_floats():
            executable = compiled.executable_for(scalars_of(arguments))
            undefined = check_defined(compiled, arguments, self._threads) if self._check else {}
            data = {argument.parameter.view.buffer: argument.to_device() for argument in arguments}
            outcome = executable.run(data, self._threads, spare=self._on_chip)
            remember(arguments, undefined)
            run = Run(
                self._outputs(compiled, arguments, outcome, undefined),
                _probes(compiled, outcome),
                compiled,
                scalars_of(arguments),
            )
            for argument in arguments:
                argument.write_back(outcome.hbm[argument.parameter.view.buffer])
        return run

    def _outputs(
        self, compiled: Compiled, arguments: list[Argument], outcome: Outcome, undefined: Memories
    ) -> tuple[DeviceArray, ...]:
        passed = {
            a.parameter.view.buffer: a.in_place for a in arguments if isinstance(a.in_place, DeviceArray)
        }
        made: dict[Buffer, Storage] = {}
        outputs = []
        for view in compiled.program.trace.results:
            if view.buffer in passed:
                storage, base = passed[view.buffer]._storage, passed[view.buffer]._view
                offset, shift = base.offset + view.offset, base.shift + view.shift
                outputs.append(
                    DeviceArray(
                        storage, attrs.evolve(view, buffer=base.buffer, start=offset, first_unit=shift)
                    )
                )
                continue
            if view.buffer not in made:
                made[view.buffer] = self._hbm.keep(
                    view.buffer, outcome.hbm[view.buffer], undefined.get(view.buffer)
                )
            outputs.append(DeviceArray(made[view.buffer], view))
        return tuple(outputs)

    def _declare(self, dtype: DType, mapping: MappingLike, chip: MappingLike | None) -> View:
        chips, element = pad(1, self.chip) if chip is None else as_mapping(chip), as_mapping(mapping)
        if chips.size != self.chip:
            raise MappingError(
                f"the chip mapping {chips!r} has {chips.size} positions, but this device has chip={self.chip}"
            )
        _check_declared(dtype, Memory.HBM, chips, element)
        buffer = Buffer(0, Memory.HBM, dtype.nbytes(element.size), f"{dtype}, {element!r}", here())
        return View(buffer, dtype, chips, element)

    def _keep(self, view: View, data: Bytes, *undefined: Padding) -> DeviceArray:
        marks = layout_of(view).padding(*undefined) if self._check else None
        return DeviceArray(self._hbm.keep(view.buffer, data, marks), view)

    def __repr__(self) -> str:
        return f"Device({self._topology}, threads={self._threads})"


def _check_declared(dtype: object, memory: Memory, where: Mapping, element: Mapping) -> None:
    if not isinstance(dtype, DType):
        raise ArgumentError(f"expected one of rngd_jit's types, such as i8 or bf16, but got {dtype!r}")
    if dtype.in_stream_only:
        raise ArgumentError(f"{dtype} exists only inside streams and has no place in {memory.name}")
    if twice := repeated(where.terms + element.terms):
        raise MappingError(f"{m[where, element]!r} holds {notation(twice)} twice; a tensor holds it once")


def _ieee_floats() -> AbstractContextManager[None]:
    from rngd_jit.machine import ieee_floats  # numba is slow to import, and an estimate has no need of it

    return ieee_floats()


def call(kernel: Traceable, args: tuple[object, ...], kwargs: dict[str, object]) -> tuple[Array, ...]:
    """A kernel's results as host arrays, from a device of its own."""
    outputs = Device(kernel._topology.chips, kernel._topology.pes).launch(kernel, *args, **kwargs).outputs
    arrays, taken = [], set()
    for output in outputs:
        # Nobody else can reach this device, so the first result in each buffer may keep its bytes.
        storage, view = output._storage, output._view
        arrays.append(layout_of(view).to_host(storage.data, start_of(view), copy=storage in taken))
        taken.add(storage)
    return tuple(arrays)


def _probes(compiled: Compiled, outcome: Outcome) -> dict[str, Array]:
    """One that was never reached has no value; or in a loop, none of them."""
    seen: dict[str, list[Array]] = {probe.name: [] for probe in compiled.program.trace.probes}
    for probe, data in outcome.probes.items():
        seen[probe.name].append(layout_of(probe.view).to_host(data.reshape(-1), start_of(probe.view)))
    values = {}
    for probe in compiled.program.trace.probes:
        if probe.repeats:
            shape = layout_of(attrs.evolve(probe.view, start=0, first_unit=0)).shape
            values[probe.name] = np.array(seen[probe.name], probe.view.dtype.numpy).reshape(-1, *shape)
        elif seen[probe.name]:
            (values[probe.name],) = seen[probe.name]
    return values


def _thread_count(threads: object) -> int:
    if threads is None:
        return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    if isinstance(threads, bool) or not isinstance(threads, SupportsIndex) or operator.index(threads) < 1:
        raise ArgumentError(
            f"threads={threads!r} must be a whole number of at least 1, or None for every core"
        )
    return operator.index(threads)


def _copy_bytes(data: Any) -> Bytes:
    if not isinstance(data, np.ndarray):
        try:
            data = np.asarray(memoryview(data))
        except (TypeError, ValueError):
            raise ArgumentError(
                f"upload_bytes takes bytes or a buffer, not a {type(data).__name__}; upload takes values"
            ) from None
    if data.dtype.hasobject:
        raise ArgumentError("upload_bytes takes bytes or another buffer, not an array of Python objects")
    return np.array(data, order="C").reshape(-1).view(np.uint8)
