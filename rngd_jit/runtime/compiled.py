"""A traced kernel, and everything that is worked out from it at most once."""

from __future__ import annotations

from functools import cached_property
from types import FunctionType
from typing import TYPE_CHECKING, Any

from rngd_jit import timing
from rngd_jit.chip import Topology
from rngd_jit.compiler import compile_trace, hbm_bytes
from rngd_jit.isa.memory import Buffer
from rngd_jit.language import Context, HbmTensor
from rngd_jit.language.tracer import trace
from rngd_jit.runtime.scope import definition
from rngd_jit.runtime.signature import Signature, flatten_results

if TYPE_CHECKING:
    from collections.abc import Callable

    from rngd_jit.machine import Executable


class Compiled:
    """Traces `function`, whose source under any other decorators is `source`."""

    def __init__(
        self, function: Callable[..., object], source: FunctionType, names: dict[str, Any], topology: Topology
    ) -> None:
        location = definition(source)
        self.signature = Signature(source, names, location)
        self.returns_tuple = False
        self._timings: dict[str, timing.Timing] = {}

        def body(ctx: Context, tensors: list[HbmTensor]) -> list[HbmTensor]:
            returned = function(ctx, *self.signature.pack(tensors))
            self.returns_tuple = returned is not None and not isinstance(returned, HbmTensor)
            return [] if returned is None else flatten_results(returned, location)

        self.program = compile_trace(trace(source.__name__, topology, self.signature.tensors, body, location))

    def estimate(self, model: str) -> timing.Timing:
        # By its text, so that a value which cannot be hashed still reaches the check of the model's name.
        key = repr(model)
        if key not in self._timings:
            self._timings[key] = timing.estimate(self.program, model)
        return self._timings[key]

    @cached_property
    def executable(self) -> Executable:
        from rngd_jit.machine import Executable

        return Executable(self.program)

    @cached_property
    def written(self) -> frozenset[Buffer]:
        return frozenset(view.buffer for instruction in self.program for view in instruction.writes)

    @cached_property
    def hbm_bytes(self) -> int:
        return hbm_bytes(self.program)
