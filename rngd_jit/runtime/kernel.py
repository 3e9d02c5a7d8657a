"""`@device` and the `Kernel` that it makes."""

from __future__ import annotations

import functools
import inspect
import sys
from collections.abc import Callable, Mapping
from contextlib import suppress
from numbers import Integral
from operator import attrgetter
from pickle import PicklingError
from types import FunctionType
from typing import TYPE_CHECKING, Any

from rngd_jit.chip import Topology
from rngd_jit.errors import ConstraintError
from rngd_jit.runtime.card import call
from rngd_jit.runtime.compiled import Traceable
from rngd_jit.runtime.scope import forget_annotations
from rngd_jit.sdk.versions import Target, sdk_named
from rngd_jit.timing import model_named

if TYPE_CHECKING:
    from rngd_jit.isa.program import Program
    from rngd_jit.timing import Model, Timing


class Kernel(Traceable):
    """A function that runs on the device. `@device` makes one."""

    def __init__(
        self,
        function: Callable[..., object],
        topology: Topology,
        macs: int | None = None,
        target: Target | None = None,
    ) -> None:
        source = inspect.unwrap(function)
        if not isinstance(source, FunctionType) or inspect.iscoroutinefunction(source):
            raise ConstraintError(f"@device goes on a plain `def`, not on {function!r}")
        functools.update_wrapper(self, function, updated=())
        super().__init__(function, source, topology, macs, target)

    @property
    def chip(self) -> int:
        """The number of chips that it is written for."""
        return self._topology.chips

    @property
    def pe(self) -> int:
        """The number of PEs on each chip that it is written for."""
        return self._topology.pes

    def trace(self) -> Program:
        """The program: traced, scheduled and placed once, then cached. Every static rule is checked here."""
        return self._compiled.program

    def estimate(self, model: str | Model = "silicon", scalars: Mapping[str, int] | None = None) -> Timing:
        """The cycles that a launch takes, without running anything.

        `scalars` has values for `HbmScalar` parameters. All work that the others guard is counted.
        """
        return self._compiled.estimate(model_named(model), self._compiled.scalars(scalars))

    def __call__(self, /, *args: object, **kwargs: object) -> Any:
        """Runs on host arrays, and gives what the function returns: one array, a tuple of them, or None.

        An argument that the kernel writes is updated in place.
        """
        arrays = call(self, args, kwargs)
        return arrays if self._compiled.returns_tuple else arrays[0] if arrays else None

    def __reduce__(self) -> str:
        """By its name, as a function is pickled."""
        name = self._source.__qualname__
        with suppress(AttributeError):
            if attrgetter(name)(sys.modules.get(self._source.__module__)) is self:
                return name
        raise PicklingError(
            f"the kernel {self._source.__name__} is not a global of its module, so it cannot be pickled; "
            "send what makes it, such as functools.partial(gemm, 64, 64, 64), and call that over there"
        )

    def __copy__(self) -> Kernel:
        return self

    def __deepcopy__(self, memo: object) -> Kernel:
        return self

    def __repr__(self) -> str:
        return f"<Kernel {self._source.__name__}: {self._topology}>"


def device(
    chip: int = 1, pe: int = 8, *, macs: int | None = None, sdk: str | None = None
) -> Callable[[Callable[..., object]], Kernel]:
    """Makes a function a `Kernel` for `chip` chips of `pe` PEs each; both are 1, 2, 4 or 8.

    The function takes a `Context`, and then tensors declared as `Annotated[HbmTensor, dtype, Element]` or
    `Annotated[HbmTensor, dtype, Chip, Element]`, scalars declared as
    `Annotated[HbmScalar, i32]`, or tuples or dataclasses of these. It runs when the kernel is first traced.

    `macs` is the useful work of a kernel that also multiplies padding which it has reshaped into live cells.
    Estimates then count that many, shared among the contractions.

    `sdk`, such as `"0.9"`, holds the kernel to the steps and rules of that release of `furiosa-opt`.
    """
    if callable(chip):
        raise ConstraintError("@device needs its brackets: write @device(chip=1)")
    if macs is not None and (not isinstance(macs, Integral) or macs < 1):
        raise ConstraintError(f"macs must be a whole number of at least 1, not {macs!r}")
    forget_annotations()  # a decorator is evaluated just before its function's annotations
    target = None if sdk is None else Target(sdk_named(sdk), is_strict=True)
    return functools.partial(Kernel, topology=Topology(chip, pe), macs=macs and int(macs), target=target)
