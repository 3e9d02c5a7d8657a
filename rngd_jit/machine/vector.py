"""Encodes the vector engine's elementwise stages as links of a chain."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from rngd_jit.dtypes import f32
from rngd_jit.isa import vector as isa
from rngd_jit.isa.memory import View
from rngd_jit.machine.chain import Value
from rngd_jit.machine.flow import Flow
from rngd_jit.machine.places import Stored


class VectorEngine:
    """One pass's tags and stash.

    Tags travel with their elements, so a reduction, which makes new elements, leaves them all 0.
    """

    def __init__(self, flow: Flow, locate: Callable[[View], Stored]) -> None:
        self.flow, self.locate = flow, locate
        self.tags: Value | None = None
        self.stash: Value | None = None

    def tag(self, stage: isa.Tag) -> None:
        self.tags = None
        for comparison, number in reversed(stage.comparisons):
            chain, name = self.flow.chain(), comparison.value
            if comparison in (isa.Comparison.True_, isa.Comparison.False_):
                bit = chain.constant(np.int32(comparison is isa.Comparison.True_))
            else:
                by_value = self.flow.dtype == f32 and not name.endswith("unsigned")
                bit = chain.apply(
                    f"float_{name}" if by_value else name, self.flow.values[0], self._value(number)
                )
            self.tags = chain.apply("append_bit", self.tags, bit) if self.tags else bit

    def unzip(self, stage: isa.Unzip) -> None:
        flow = self.flow
        if len(flow.sources) == 1:
            flow.sources = tuple(flow.sources[0].pick(stage.axis.terms, group) for group in (0, 1))
        flow.time = stage.time.terms

    def apply(self, stage: isa.Apply) -> None:
        chain = self.flow.chain()
        for group, slots in enumerate(stage.groups):
            stream = result = self.flow.values[group]
            fixed_tag = group << 3  # a pair's group is its tag's top bit
            for slot in reversed(slots):
                if self.tags is None and not slot.guard >> fixed_tag & 1:
                    continue
                arguments = (stream, *map(self._value, slot.operands))
                taken = chain.apply(stage.operation.value[0], *(arguments[at] for at in stage.mode))
                if self.tags and slot.guard != isa.ALL_TAGS:
                    passes = chain.apply("passes", chain.constant(np.int32(slot.guard)), self.tags)
                    taken = chain.apply("select", passes, taken, result)
                result = taken
            self.flow.values[group] = result

    def zip(self, stage: isa.Zip) -> None:
        chain = self.flow.chain()
        self.flow.values = [
            chain.apply(stage.operation.value[0], *(self.flow.values[at] for at in stage.mode))
        ]

    def convert(self, stage: isa.Convert) -> None:
        if stage.int_width is not None:
            chain = self.flow.chain()
            name = "fixed_to_float" if stage.dtype == f32 else "float_to_fixed"
            fraction_bits = chain.constant(np.int32(31 - stage.int_width))
            self.flow.values = [chain.apply(name, value, fraction_bits) for value in self.flow.values]
        self.flow.dtype = stage.dtype

    def write_stash(self) -> None:
        self.flow.chain()
        self.stash = self.flow.values[0]

    def _value(self, operand: isa.Number | View | isa.StashRead) -> Value:
        chain = self.flow.chain()
        if isinstance(operand, isa.StashRead):
            assert self.stash
            return self.stash
        if isinstance(operand, View):
            return chain.load(self.locate(operand)._replace(space=self.flow.space))
        return chain.constant(np.float32(operand) if self.flow.dtype == f32 else np.int32(operand))
