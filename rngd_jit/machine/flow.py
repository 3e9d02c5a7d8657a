"""A pass's stream while it is being encoded.

Stages that only rename positions, such as collect and narrow, move nothing here: the next stage that needs
the cells derives their addresses from its own mappings.
"""

from __future__ import annotations

from collections.abc import Callable

from rngd_jit.dtypes import DType
from rngd_jit.machine.chain import Chain, Value
from rngd_jit.machine.encoder import Encoder
from rngd_jit.machine.places import Stored, stored_bits
from rngd_jit.mapping import Layout, Level, live_count
from rngd_jit.mapping.sequencer import holed_groups, split_groups, terms_of
from rngd_jit.mapping.terms import Padding, Terms, compact, size_of

Conversion = Callable[[Chain, Value], Value]


class Flow:
    """The stream is at rest in `sources`, short of the `pending` conversions, until a chain is opened."""

    def __init__(
        self, encoder: Encoder, dtype: DType, space: Terms, shift: int, time: Terms, packet: Terms
    ) -> None:
        self.encoder, self.dtype = encoder, dtype
        self.space, self.shift, self.time, self.packet = space, shift, time, packet
        self.sources: tuple[Stored, ...] = ()
        """Two in pair mode."""
        self.pending: list[Conversion] = []
        self.values: list[Value] = []
        self._chain: Chain | None = None

    @property
    def is_at_rest(self) -> bool:
        return self._chain is None and not self.pending

    def rest(self, *sources: Stored) -> None:
        self.sources, self.pending, self._chain = sources, [], None

    def convert(self, conversion: Conversion | None, dtype: DType) -> None:
        self.dtype = dtype
        if conversion and self._chain:
            self.values = [conversion(self._chain, value) for value in self.values]
        elif conversion:
            self.pending.append(conversion)

    def chain(self) -> Chain:
        """Starts the stream moving, if it is not; `values` then holds it."""
        if self._chain is None:
            self._chain = Chain(self.encoder, self.space, self.shift, self._order())
            self.values = [self._chain.load(source) for source in self.sources]
            for conversion in self.pending:
                self.values = [conversion(self._chain, value) for value in self.values]
        return self._chain

    def _order(self) -> Terms:
        """The stream's distinct cells, with a group left in pieces if a source holds it so."""
        terms = self.time + self.packet
        split = {group for source in self.sources for group in split_groups(source.layout)}
        if split <= split_groups((Level(self.space), Level(compact(terms)))):
            return compact(terms)
        return tuple(piece for term in terms for piece in compact((term,)))

    def write(self, target: Stored) -> None:
        self.chain().finish(self.values[0], target)
        self.rest(target)

    def temporary(self, levels: Layout, bits: int | None = None) -> Stored:
        return self.encoder.temporary(bits or stored_bits(self.dtype), self.space, self.shift, levels)

    def settle(self) -> None:
        """Brings the stream to rest in its present order."""
        self.write(self.temporary((Level(compact(self.time + self.packet)),)))

    def is_dense(self, levels: Layout) -> bool:
        """Whether every element that the levels span is live, in every live slice."""
        extent = max(size_of(level.terms) * level.weight for level in levels)
        return live_count(self.space + terms_of(levels)) == live_count(self.space) * extent

    def holes(self, target: Stored) -> Terms:
        """The groups whose inner padding travels with the live cells on the way to `target`."""
        own = (Level(self.space), Level(compact(self.time + self.packet)))
        groups = holed_groups(own, target.layout, *(source.layout for source in self.sources))
        # Once a group's lowest digits are summed, each of its other positions stands for a whole sum.
        held = target.space + target.terms
        summed = {term.atom for term in held} - {term.atom for term in held if term.stride == 1}
        return tuple(group for group in groups if group.atom not in summed)

    def mask(self, target: Stored, holes: Terms, filler: bytes) -> None:
        """Puts `filler` back where a write carried the padding inside those groups."""
        for run in target.dead_runs(holes, *Padding):
            if run.slices & target.slices:
                self.encoder.fill(run, filler.ljust(4, bytes(1)))

    def arrange(self, levels: Layout, filler: bytes, dense: bool | None = None) -> Stored:
        """Brings the stream to rest in a layout whose other cells hold `filler`, one element."""
        target = self.temporary(levels)
        holes = self.holes(target)
        if not holes and (self.is_dense(levels) if dense is None else dense):
            self.write(target)
            return target
        self.encoder.fill_bytes(
            target.place, target.place.nbytes, target.slices, self.encoder.constant(filler)
        )
        if levels == self.chain().shape.levels:
            # A chain writes a target in its own order whole, and would cover the filler at a ragged edge.
            self.settle()
            self.encoder.copy(self.sources[0], target)
            self.rest(target)
        else:
            self.write(target)
        self.mask(target, holes, filler)
        return target
