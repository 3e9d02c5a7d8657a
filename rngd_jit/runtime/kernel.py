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
from rngd_jit.runtime.annotations import annotated, signature_of
from rngd_jit.runtime.card import call
from rngd_jit.runtime.compiled import Definition, Traceable
from rngd_jit.runtime.scope import definition, forget_annotations, read_annotations, visible_names
from rngd_jit.runtime.signature import Bundle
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
        self.__name__ = source.__name__
        functools.update_wrapper(self, function, updated=())
        define = functools.partial(_definition, function, source, visible_names(source))
        read_annotations(source)
        super().__init__(define, topology, macs, target)

    @classmethod
    def _of(cls, defined: Definition, topology: Topology, target: Target | None) -> Kernel:
        """One that has no Python function."""
        kernel, name = cls.__new__(cls), defined.signature.name
        vars(kernel).update(
            __name__=name, __qualname__=name, __doc__=None, __signature__=annotated(defined.signature)
        )
        Traceable.__init__(kernel, lambda: defined, topology, target=target)
        return kernel

    def _held_to(self, target: Target) -> Kernel:
        """The same kernel under a release's rules. It is traced anew, and this one stays as it is."""
        if target == self._target:
            return self
        held = type(self).__new__(type(self))
        vars(held).update(vars(self))
        Traceable.__init__(held, self._define, self._topology, self._macs, target)
        return held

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
        return arrays if isinstance(self._compiled.results, Bundle) else arrays[0] if arrays else None

    def __reduce__(self) -> str:
        """By its name, as a function is pickled."""
        name: str = vars(self).get("__qualname__", "")
        with suppress(AttributeError):
            if attrgetter(name)(sys.modules.get(self.__module__)) is self:
                return name
        raise PicklingError(
            f"the kernel {self.__name__} is not a global of its module, so it cannot be pickled; "
            "send what makes it, such as functools.partial(gemm, 64, 64, 64), and call that over there"
        )

    def __copy__(self) -> Kernel:
        return self

    def __deepcopy__(self, memo: object) -> Kernel:
        return self

    def __repr__(self) -> str:
        return f"<Kernel {self.__name__}: {self._topology}>"


def _definition(function: Callable[..., object], source: FunctionType, names: dict[str, Any]) -> Definition:
    """`source` is the function under any other decorators."""
    location = definition(source)
    signature = signature_of(source, names, location)
    return Definition(signature, location, lambda ctx, tensors: function(ctx, *signature.pack(tensors)))


def device(
    chip: int = 1, pe: int = 8, *, macs: int | None = None, sdk: str | None = None
) -> Callable[[Callable[..., object]], Kernel]:
    """Makes a function a `Kernel` for `chip` chips of `pe` PEs each; both are 1, 2, 4 or 8.

    The function takes a `Context`, and then tensors declared as `Annotated[HbmTensor, dtype, Element]` or
    `Annotated[HbmTensor, dtype, Chip, Element]`, scalars declared as `Annotated[HbmScalar, i32]`, tensors
    that stay in DM declared as `Annotated[DmTensor, dtype, Cluster, Slice, Element]`, or tuples or
    dataclasses of these. It runs when the kernel is first traced.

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
