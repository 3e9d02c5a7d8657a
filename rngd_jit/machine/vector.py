"""Encodes the vector engine's elementwise stages as links of a chain."""

from __future__ import annotations

from collections.abc import Callable
from copy import copy
from functools import cache, partial, reduce

import numpy as np

from rngd_jit.dtypes import f32
from rngd_jit.isa import vector as isa
from rngd_jit.isa.memory import View
from rngd_jit.machine import reducers
from rngd_jit.machine.chain import Value
from rngd_jit.machine.flow import Flow
from rngd_jit.machine.places import Stored


def _constant(flow: Flow, number: isa.Number) -> Value:
    return flow.chain().constant(np.float32(number) if flow.dtype == f32 else np.int32(number))


def _compare(flow: Flow, stage: isa.Tag) -> Value:
    """The tag of each element of the stream."""
    chain, bits = flow.chain(), []
    for comparison, number in reversed(stage.comparisons):
        name = comparison.value
        if comparison in (isa.Comparison.True_, isa.Comparison.False_):
            bits.append(chain.constant(np.int32(comparison is isa.Comparison.True_)))
        else:
            by_value = flow.dtype == f32 and not name.endswith("unsigned")
            bits.append(
                chain.apply(f"float_{name}" if by_value else name, flow.values[0], _constant(flow, number))
            )
    return reduce(partial(chain.apply, "append_bit"), bits)


class VectorEngine:
    """One pass's tags and stash."""

    def __init__(self, flow: Flow, locate: Callable[[View], Stored]) -> None:
        self.flow, self.locate = flow, locate
        self.tags: Callable[[], Value] | None = None
        """Gives the tags in the present chain; None while they are all 0."""
        self.stash: Value | None = None
        self._tagged: tuple[Flow, isa.Tag] | None = None

    def tag(self, stage: isa.Tag) -> None:
        if stage.comparisons:
            if not self.flow.is_at_rest:
                self.flow.settle()
            self._tagged = copy(self.flow), stage
            tags = _compare(self.flow, stage)
            self.tags = lambda: tags

    def reduce(self, stage: isa.IntraSliceReduce) -> None:
        if self._tagged:
            untagged, tag = self._tagged
            untagged.time, untagged.packet = self.flow.time, self.flow.packet
            self.tags = cache(partial(self._last_tags, untagged, tag, stage))
        reducers.intra_slice(self.flow, stage, stage.operation.value[0])

    def _last_tags(self, untagged: Flow, tag: isa.Tag, stage: isa.IntraSliceReduce) -> Value:
        """Each result's tag is that of its last element. Few passes ask, so those that do compare again."""
        untagged.values = [_compare(untagged, tag)]
        reducers.intra_slice(untagged, stage, "last_tag")
        return self.flow.chain().load(untagged.sources[0])

    def unzip(self, stage: isa.Unzip) -> None:
        flow = self.flow
        if len(flow.sources) == 1:
            flow.sources = tuple(flow.sources[0].pick(stage.axis.terms, group) for group in (0, 1))
        flow.time = stage.time.terms

    def apply(self, stage: isa.Apply) -> None:
        chain = self.flow.chain()
        for group, slots in enumerate(stage.groups):
            stream = result = self.flow.values[group]
            for slot in reversed(slots):
                if self.tags is None and not slot.guard & 1:
                    continue
                arguments = (stream, *map(self._value, slot.operands))
                taken = chain.apply(stage.operation.value[0], *(arguments[at] for at in stage.mode))
                if self.tags and slot.guard != isa.ALL_TAGS:
                    passes = chain.apply("passes", chain.constant(np.int32(slot.guard)), self.tags())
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
        return _constant(self.flow, operand)
