"""Vector passes over tensors that share one layout."""

from collections.abc import Callable, Collection, Iterator, Sequence
from itertools import product
from math import gcd, prod
from typing import Any, NamedTuple

import attrs

from rngd_jit import (
    Axis,
    Context,
    DmTensor,
    DType,
    InterSliceReduceOpF32,
    InterSliceReduceOpI32,
    IntraSliceReduceOpF32,
    IntraSliceReduceOpI32,
    Mapping,
    TagMode,
    VectorFpTensor,
    VrfTensor,
    axes,
    bf16,
    chip,
    f32,
    m,
    pad,
    resize,
)
from rngd_jit.mapping import digits
from rngd_jit.mapping.terms import Symbol, Terms, symbols

from .._common import ceil_div, padded
from .._vector import wide
from .layouts import (
    Layout,
    Tensor,
    as_copies,
    has_only,
    in_same_slices,
    in_words,
    innermost,
    layout_of,
    live_terms,
    renamed,
    runs_alike,
    word,
)
from .moving import place

Chain = Callable[..., Any]
"""From a stream and a VRF tensor for each operand to the stream after some steps. Each has its own class."""
Floats = Callable[..., VectorFpTensor]
"""A chain within the float stage."""
Reduction = IntraSliceReduceOpF32 | IntraSliceReduceOpI32

OPERAND_BYTES = chip.VRF_BYTES // 2
"""Of the VRF, for operands that are as long as a row. The next pass's can then load beside them."""
_VRF_BYTES = OPERAND_BYTES + chip.STASH_BYTES


def floats(stream: Any, steps: Floats, *operands: object) -> Any:
    """An 8-way stream after `steps`, which are 4-way."""
    if _is_short(stream.packet):
        return steps(stream.vector_narrow_trim(), *operands).vector_widen_pad()
    return steps(stream.vector_narrow_split(), *operands).vector_widen_concat()


def _is_short(packet: Mapping) -> bool:
    return not live_terms(packet.split(chip.NARROW_WIDTH)[0])


def _tagged(stream: Any) -> Any:
    return stream.vector_init().vector_intra_slice_tag(TagMode.Zero)


def ring_of(layout: Layout, over: Collection[Symbol]) -> int:
    """The fewest neighbouring slices that hold every digit of those axes that any slices do."""
    ring = 1
    while not set(over).isdisjoint(symbols(layout.slice.split(ring)[0].terms)):
        ring *= 2
    return ring


class Finished(NamedTuple):
    """An operand that takes some float steps on its way to the VRF."""

    tensor: Tensor
    steps: Floats


Operand = Tensor | Finished


def _plain(operand: Operand) -> Tensor:
    return operand.tensor if isinstance(operand, Finished) else operand


@attrs.frozen
class Frame:
    """A layout of all the axes of a block's operands. Its element ends in whole packets.

    An operand has its cells in the same slices, and copies along the axes that it lacks.
    """

    ctx: Context
    layout: Layout
    over: tuple[Symbol, ...] = ()
    """The axes that `reduce` takes away."""
    _loaded: dict[int, tuple[Operand, VrfTensor]] = attrs.Factory(dict)
    """By its id, each operand that is in the VRF whole."""

    def layout_for(self, x: Tensor) -> Layout:
        own = set(symbols(layout_of(x).terms))
        terms = self.layout.element.terms
        element = tuple(term for term in terms if has_only(term, own))
        if terms[-1].atom is None:
            element += terms[-1:]
        elif element[-1:] != terms[-1:]:
            element = in_words(element, x.dtype).terms
        cluster, slices = (as_copies(each.terms, own) for each in self.layout[:2])
        return Layout(cluster, slices, Mapping(element))

    def take(self, x: Tensor, exactly: bool = False) -> DmTensor:
        """`x` where a pass can read it. Its padding and its outer digits' order may be its own."""
        held, wanted = layout_of(x), self.layout_for(x)
        is_aligned = held.element.terms and held.element.terms[-1].size % word(x.dtype) == 0
        if (
            not exactly
            and is_aligned
            and runs_alike(held.element, wanted.element)
            and in_same_slices(held, wanted)
        ):
            assert isinstance(x, DmTensor)
            return x
        return place(self.ctx, x, *wanted[:3])

    def _named(self, x: Tensor, exactly: bool) -> DmTensor:
        """With the names of the frame's slices in place of its copies, as a pass wants them."""
        taken = self.take(x, exactly)
        return renamed(taken, self.layout.holding(taken.element))

    @property
    def _steps(self) -> tuple[Terms, Mapping]:
        row = self.layout.element.terms[-1]
        time, packet = self.layout.element.split(gcd(row.size, chip.VECTOR_WIDTH))
        return time.terms, packet

    def _operand(self, x: DmTensor, time: Terms, given: Operand) -> VrfTensor:
        own, packet = set(symbols(x.element.terms)), self._steps[1]
        steps = Mapping(tuple(term for term in time if has_only(term, own)))
        read = packet if innermost(x.element) else pad(1, word(x.dtype))
        stream = self.ctx.sub.begin(x).fetch(steps, read).fetch_cast(wide(x.dtype)).collect()
        if isinstance(given, Finished):
            stream = floats(_tagged(stream), given.steps).vector_final()
        return stream.to_vrf()

    def _cuts(self, operands: Sequence[Tensor], whole: Sequence[Symbol]) -> dict[int, int]:
        """The length of a piece of each term of time that must be cut for the operands to fit the VRF."""
        time = self._steps[0]
        lengths = [term.size for term in time]
        held = [set(symbols(layout_of(x).terms)) for x in operands]
        uses = [[at for at, term in enumerate(time) if has_only(term, own)] for own in held]

        def flits(places: list[int]) -> int:
            return prod(lengths[at] for at in places)

        while sum(map(flits, uses)) * chip.FLIT_BYTES > _VRF_BYTES:
            at = next(at for at in max(uses, key=flits) if lengths[at] > 1 and time[at].atom not in whole)
            lengths[at] = ceil_div(lengths[at], 2)
        return {at: length for at, length in enumerate(lengths) if length < time[at].size}

    def _pieces(
        self, streams: Sequence[Tensor], given: Sequence[Operand], y: DmTensor, whole: Sequence[Symbol] = ()
    ) -> Iterator[tuple[Terms, list[DmTensor], list[VrfTensor]]]:
        """For each pass: its time, its parts of the `streams` and of `y`, and its operands."""
        operands = list(map(_plain, given))
        time, cuts = self._steps[0], self._cuts(operands, whole)
        exactly = bool(cuts) or (len(streams) > 1 and streams[0].element != streams[1].element)
        if not cuts:
            parts = [*(self._named(x, exactly) for x in streams), y]
            for each in (each for each in given if id(each) not in self._loaded):
                self._loaded[id(each)] = each, self._operand(self._named(_plain(each), False), time, each)
            yield time, parts, [self._loaded[id(each)][1] for each in given]
            return
        tensors = [*(self._named(x, exactly) for x in (*operands, *streams)), y]
        # A term that is cut becomes an axis of its own, whose padding is live and does no harm.
        names = {time[at]: Axis(f"Step{at}", time[at].size) for at in cuts}
        tensors = [self._with_names(x, names) for x in tensors]
        loaded: dict[int, tuple[object, VrfTensor]] = {}
        for starts in product(*(range(0, time[at].size, length) for at, length in cuts.items())):
            windows = [
                (start, Step, min(length, Step.size - start))
                for start, Step, length in zip(starts, names.values(), cuts.values(), strict=True)
            ]
            steps = dict(zip(names, (resize(Step, length).terms for _, Step, length in windows), strict=True))
            piece = tuple(part for term in time for part in steps.get(term, (term,)))
            parts = []
            for number, x in enumerate(tensors):
                own = [window for window in windows if window[1].axes[0] in x.element.axes]
                if number < len(operands) and loaded.get(number, (None,))[0] == own:
                    continue
                for window in own:
                    x = x.tile(*window)
                if number < len(operands):
                    loaded[number] = own, self._operand(x, piece, given[number])
                else:
                    parts.append(x)
            yield piece, parts, [operand for _, operand in loaded.values()]

    @staticmethod
    def _with_names(x: DmTensor, names: dict[Any, Axis]) -> DmTensor:
        row = x.element.terms[-1].size
        time, packet = x.element.split(gcd(row, chip.VECTOR_WIDTH))
        for term, Step in names.items():
            pieces = digits.partition(time.terms, (term,))
            time = Mapping(tuple(Step.terms[0] if is_it else own for own, is_it in pieces))
        return x.reshape(x.cluster, x.slice, m[time, packet])

    def map(self, chain: Chain | None, dtype: DType, x: Tensor, *operands: Operand) -> DmTensor:
        """`chain` of each cell, from its tag to the end of the vector engine, as `dtype`."""
        y, packet = self._new(dtype, x), self._steps[1]
        for time, (part, out), registers in self._pieces([x], operands, y):
            stream = (
                self.ctx.main.begin(part).fetch(Mapping(time), packet).fetch_cast(wide(x.dtype)).collect()
            )
            self._commit(chain(_tagged(stream), *registers).vector_final() if chain else stream, out)
        return y

    def zip(self, chain: Chain, dtype: DType, a: Tensor, b: Tensor) -> DmTensor:
        """`chain` of two tensors of one type and shape, in pair mode."""
        y, packet, (Side,) = self._new(dtype, a), self._steps[1], axes(Side=2)
        ((time, (left, right, out), _),) = self._pieces([self.take(a), self.take(b)], (), y)
        stream = self.ctx.main.begin_interleaved(left, right, Side).fetch(m[Mapping(time), Side], packet)
        pair = stream.fetch_cast(wide(a.dtype)).collect().vector_init().vector_intra_slice_unzip(Side)
        self._commit(chain(pair).vector_final(), out)
        return y

    def _new(self, dtype: DType, like: Tensor) -> DmTensor:
        return DmTensor.new(dtype, *self.layout[:3], chip=like.chip)

    def _commit(self, stream: Any, y: DmTensor) -> None:
        packet = self._steps[1]
        if y.dtype == bf16 and stream.dtype == f32:
            stream.commit_trim(packet).commit_cast().commit_view(y)
        else:
            (stream if stream.dtype == y.dtype else stream.cast(y.dtype)).commit_trim(packet).commit_view(y)

    def reduce(self, op: Reduction, x: Tensor, term: Floats | None = None, *operands: Operand) -> DmTensor:
        """`op` over `term` of each cell, with a copy in each slice that took part."""
        element, ring = self.layout.element, ring_of(self.layout, self.over)
        # The reducer takes one axis a pass, and the innermost goes first since it shortens the rest.
        first, *others = [*dict.fromkeys(a for a in symbols(element.terms)[::-1] if a in self.over)] or (
            None,
        )
        y = self._reduced(op, first, 1 if others else ring, x, term, operands)
        return Frame(self.ctx, layout_of(y), self.over).reduce(op, y) if others else y

    def _reduced(
        self,
        op: Reduction,
        axis: Symbol | None,
        ring: int,
        x: Tensor,
        term: Floats | None,
        operands: Sequence[Operand],
    ) -> DmTensor:
        (cluster, slices, element, _), dtype = self.layout, wide(x.dtype)
        packet, rest = self._steps[1], tuple(t for t in element.terms if axis not in symbols([t]))
        is_packed = innermost(element) is not None and rest[-1:] == element.terms[-1:]
        kept = Mapping(rest) if is_packed else in_words(tuple(t for t in rest if t.atom), dtype)
        within, read = m[1], packet
        if axis and not is_packed and innermost(element) and axis in symbols(slices.terms):
            # An axis that is ragged in the slices may not be so in the packet too.
            count = gcd(digits.extents(self.layout.terms)[axis], packet.size)
            within, read = packet.split(count)
            read = padded(read, word(x.dtype))
        (Copy,) = axes(Copy=ring)
        rings = slices.split(ring)[0]
        y = DmTensor.new(dtype, cluster, m[rings, Copy] if ring > 1 else slices, kept, chip=x.chip)
        for time, (part, out), registers in self._pieces([x], operands, y, [axis] if axis else []):
            outer, inner = (
                Mapping(tuple(t for t in time if (axis in symbols([t])) == side)) for side in (0, 1)
            )
            stream = (
                self.ctx.main.begin(part).fetch(m[outer, inner, within], read).fetch_cast(dtype).collect()
            )
            is_short, tagged = _is_short(stream.packet), _tagged(stream)
            narrow = tagged.vector_narrow_trim() if is_short else tagged.vector_narrow_split()
            narrow = term(narrow, *registers) if term else narrow
            partial = narrow.vector_intra_slice_reduce(op, Axis(*axis), None) if axis else narrow
            total = (
                partial.vector_widen_concat() if is_packed and not is_short else partial.vector_widen_pad()
            )
            if ring > 1:
                across = InterSliceReduceOpF32 if dtype.is_float else InterSliceReduceOpI32
                total = total.vector_inter_slice_reduce(across[op.name], y.slice)
            total.vector_final().commit_trim(packet if is_packed else pad(1, word(dtype))).commit_view(out)
        return y.reshape(cluster, m[rings, ring], kept) if ring > 1 else y
