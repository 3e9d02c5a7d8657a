"""The contraction engine: the outer product, the packet and time reducers, and the lane folder."""

from __future__ import annotations

from itertools import product
from math import gcd, isqrt

import attrs

from rngd_jit import chip
from rngd_jit.dtypes import DType, bf16, f8e4m3, f8e5m2, f32, i4, i5, i8, i9, i32
from rngd_jit.errors import ConstraintError, MappingError
from rngd_jit.isa.memory import View
from rngd_jit.isa.stages import Contract, LaneMode
from rngd_jit.language.cast import CanApplyCast
from rngd_jit.language.checks import (
    check_aligned,
    check_distinct,
    check_reachable,
    contiguous,
    every_position,
    expect,
    in_bytes,
    joined,
    round_up,
    sequenced,
    settle,
)
from rngd_jit.language.commit_adapter import CanApplyCommitTrim, live_length
from rngd_jit.language.registers import TrfTensor
from rngd_jit.language.stored import readable
from rngd_jit.language.stream import Stream, TuTensor
from rngd_jit.language.transpose import CanApplyTranspose
from rngd_jit.language.vector.entry import CanApplyVectorInit
from rngd_jit.mapping import Mapping, MappingLike, Nest, as_mapping, digits, live_count, pad
from rngd_jit.mapping.notation import notation
from rngd_jit.mapping.terms import Term, Terms, cached, normalize, same_cells, size_of, unpadded

FAMILIES = ((i4, i5), (i8, i9), (f8e4m3,), (f8e5m2,), (bf16,))
"""The multiplier takes any two types of one family."""

Pieces = tuple[tuple[Term, bool], ...]
"""The terms of a time mapping, each with whether it is summed."""


@attrs.frozen(eq=False)
class _Product:
    """What the stages before the lane folder have settled."""

    weights: View
    lane: Mapping
    time: Mapping
    packet: Mapping
    nest: Nest
    tree: int = 1
    pieces: Pieces = ()


class _InContraction(TuTensor):
    def __init__(self, stream: Stream, product: _Product) -> None:
        super().__init__(stream)
        self._product = product

    @property
    def lane(self) -> Mapping:
        """The TRF's Lane mapping: which row each lane multiplies by."""
        return self._product.lane

    def _type(self) -> tuple[DType, dict[str, Mapping]]:
        dtype, mappings = super()._type()
        return dtype, mappings | {"lane": self.lane}


class ContractTensor(CanApplyVectorInit, CanApplyCast, CanApplyTranspose, CanApplyCommitTrim):
    """The sums of a contraction, eight to a flit."""


class ContractTimeTensor(_InContraction):
    """Sums in the accumulators, still apart by lane."""

    def contract_lane(
        self, mode: LaneMode, time: MappingLike | None = None, packet: MappingLike | None = None
    ) -> ContractTensor:
        """Folds the lanes into the stream, summing nothing.

        `Interleaved` gives time `m[Time, Packet]` and packet `pad(Lane, 8)`. `Sequential` pads the packet to
        a multiple of 8 and gives time `m[Time, Lane, Packet / 8]` and packet `Packet % 8`.
        """
        stream, outer = self._stream, self._product
        if expect(mode, LaneMode, "the mode of contract_lane") is LaneMode.Interleaved:
            steps, flit = stream.packet, pad(outer.lane, stream.flit)
            rule = "Interleaved moves the packet into time and puts the lanes across the packet"
        else:
            flits, flit = pad(stream.packet, round_up(stream.packet.size, stream.flit)).split(stream.flit)
            steps = joined(outer.lane, flits)
            rule = "Sequential moves the lanes into time and sends each one's packet 8 sums at a time"
        packet = settle(packet, joined(flit), "the packet of contract_lane", rule)
        time = settle(time, joined(stream.time, steps), "the time of contract_lane", rule)
        _check_accumulators(outer, stream.packet.size, mode)
        multiplied = stream.space.mapping.terms + outer.lane.terms + outer.time.terms + outer.packet.terms
        stage = Contract(
            weights=outer.weights,
            lane=outer.lane,
            outer_time=outer.time,
            outer_packet=outer.packet,
            nest=outer.nest,
            kept_time=stream.time,
            summed_time=Mapping(tuple(term for term, summed in outer.pieces if summed)),
            tree=outer.tree,
            mode=mode,
            dtype=stream.dtype,
            time=time,
            packet=packet,
            macs=live_count(multiplied),
        )
        return ContractTensor(stream.then(stage, time=time, packet=packet))


class ContractPacketTensor(_InContraction):
    """Each lane's sums over one packet."""

    def contract_time(self, time: MappingLike) -> ContractTimeTensor:
        """Keeps the digits of `time`, in their order and with their padding, and sums over the others."""
        stream, time = self._stream, as_mapping(time)
        pieces = _part_time(stream.time.terms, time.terms)
        return ContractTimeTensor(stream.then(time=time), attrs.evolve(self._product, pieces=pieces))


class ContractOuterTensor(_InContraction):
    """The products of the stream and the TRF, in each lane."""

    def contract_packet(self, packet: MappingLike) -> ContractPacketTensor:
        """Sums the innermost positions of each packet. `packet` is what remains: `m[1]` to sum them all."""
        stream, packet = self._stream, as_mapping(packet)
        if packet.size > chip.ACCUMULATOR_COLUMNS or packet.size.bit_count() != 1:
            raise ConstraintError(
                f"contract_packet keeps a power of two of at most {chip.ACCUMULATOR_COLUMNS} columns, but "
                f"{packet!r} has {packet.size}; sum more of the packet {stream.packet!r}, or pad what is kept"
            )
        tree = _tree(stream.packet.terms, packet.terms)
        return ContractPacketTensor(stream.then(packet=packet), attrs.evolve(self._product, tree=tree))


class CanApplyContractOuter(TuTensor):
    def contract_outer(
        self, trf: TrfTensor, time: MappingLike | None = None, packet: MappingLike | None = None
    ) -> ContractOuterTensor:
        """Multiplies each packet by the matching row of the TRF, in every lane.

        `packet` is one flit, or two with the innermost step of time. `time` is the rest of the stream's,
        then any digits over which each packet is used again: by default, those that only the TRF has.
        """
        stream = self._stream
        weights = readable(trf, TrfTensor, "the first argument of contract_outer")
        if stream.queue != "main":
            raise ConstraintError("only Main drives the contraction engine; begin this pass on ctx.main")
        dtype = _accumulator_type(stream.dtype, weights.dtype)
        if not stream.space.holds(weights):
            raise MappingError(
                f"each slice contracts with its own TRF, but the stream has {stream.space} and the TRF has "
                f"{trf._space}; load the TRF's tensor with the stream's mappings"
            )
        time = None if time is None else as_mapping(time)
        steps, packet = _pack(stream, time, None if packet is None else as_mapping(packet))
        space = stream.space.mapping.terms
        unread = digits.missing(weights.terms, space + trf.lane.terms + steps.terms + packet.terms)
        complete = joined(steps, Mapping(unread))
        time = complete if time is None else time
        if not _starts_with(time, steps):
            _check_pairs(stream, packet)
            raise MappingError(
                f"the time of contract_outer must start with {steps!r}, which the packet {packet!r} leaves "
                f"of the stream's, and any broadcast goes innermost; use {complete!r}, not {time!r}"
            )
        local = trf.lane.terms + time.terms + packet.terms
        check_distinct(space + local, "the slices, lanes, time and packet of contract_outer")
        if unread := digits.missing(weights.terms, space + local):
            raise MappingError(
                f"contract_outer leaves {notation(unread)} of the TRF's {trf.element!r} unread with time "
                f"{time!r}; broadcast over it with time {joined(time, Mapping(unread))!r}"
            )
        check_reachable(space, normalize(local), weights.local)
        outer = _Product(weights, trf.lane, time, packet, _trf_nest(trf, time, packet))
        return ContractOuterTensor(stream.then(dtype=dtype, time=time, packet=packet), outer)


def _accumulator_type(streamed: DType, stationary: DType) -> DType:
    if not any(streamed in family and stationary in family for family in FAMILIES):
        families = "; ".join(" or ".join(map(str, family)) for family in FAMILIES)
        raise ConstraintError(
            f"contract_outer cannot multiply a stream of {streamed} by a TRF of {stationary}: both must be "
            f"of one family ({families}). Cast one of them, or multiply in the vector engine"
        )
    return f32 if streamed.is_float else i32


def _starts_with(time: Mapping, steps: Mapping) -> bool:
    return time.size % steps.size == 0 and time.split(time.size // steps.size)[0] == steps


def _pack(stream: Stream, time: Mapping | None, packet: Mapping | None) -> tuple[Mapping, Mapping]:
    """The stream adapter's packet of one or two flits, and the steps of time that it leaves."""
    if packet is None:
        two = time is not None and stream.time.size % 2 == 0 and not _starts_with(time, stream.time)
    elif packet.size in (stream.flit, 2 * stream.flit):
        two = packet.size > stream.flit
    else:
        raise ConstraintError(
            f"the packet of contract_outer is 32 B or 64 B, but {packet!r} is "
            f"{in_bytes(stream.dtype, packet.size)}; the stream's own is {stream.packet!r}"
        )
    if two and stream.time.size % 2:
        raise MappingError(
            f"a 64 B packet takes two flits, but time {stream.time!r} has {stream.time.size}; pad it to an "
            f"even number in fetch, or use the 32 B packet {stream.packet!r}"
        )
    steps, packed = stream.time.split(2 if two else 1)
    rule = "64 B is two consecutive flits" if two else "32 B is the stream's own flit"
    return steps, settle(packet, joined(packed, stream.packet), "the packet of contract_outer", rule)


def _check_pairs(stream: Stream, packet: Mapping) -> None:
    """Explains a wrong time whose cause is that pairs of flits straddle the rows."""
    if packet.size > stream.flit and (flits := stream.time.terms[-1].size) % 2:
        raise MappingError(
            f"a 64 B packet takes two flits, but the innermost digit of time {stream.time!r} has {flits}; "
            f"pad it to {flits + 1} flits in fetch, or use the 32 B packet {stream.packet!r}"
        )


def _trf_nest(trf: TrfTensor, time: Mapping, packet: Mapping) -> Nest:
    """The TRF sequencer's loops. One read gives a contiguous run, which is repeated to fill the packet."""
    nest = every_position(time.terms, packet.terms, trf._view.local)
    run, outer = contiguous(nest.within(1).loops)
    if any(loop.stride for loop in outer):
        raise MappingError(
            f"the TRF gives each packet one contiguous run, repeated if it is short, but the packet "
            f"{packet!r} is scattered over {trf.element!r}; load the TRF with the packet's digits innermost"
        )
    both_banks = 2 * chip.FLIT_BYTES
    # Where the second flit is only padding, one bank gives all that the packet needs.
    if trf.dtype.nbytes(run) == both_banks and live_length(packet.terms) > run // 2:
        strides = [loop.stride for loop in nest.within(0).loops]
        advice = f"pad the rows of {trf.element!r} to a multiple of {run} elements, or use 32 B packets"
        check_aligned(trf.dtype, strides, both_banks, "each stride between 64 B reads of the TRF", advice)
    return sequenced(nest, "TRF")


@cached
def _tree(packet: Terms, kept: Terms) -> int:
    """How many positions the adder tree sums to leave `kept`, whose outer padding is optional."""
    whole = Mapping(packet)
    trees = [whole.size >> depth for depth in range(whole.size.bit_length())]
    left = {tree: unpadded(whole.split(tree)[0].terms) for tree in trees}
    for tree, terms in left.items():
        if same_cells(terms, unpadded(kept)):
            return tree
    legal = dict.fromkeys(
        repr(pad(Mapping(terms), 1 << (size - 1).bit_length()) if size & size - 1 else Mapping(terms))
        for terms in left.values()
        if (size := size_of(terms)) <= chip.ACCUMULATOR_COLUMNS
    )
    raise MappingError(
        f"contract_packet sums the innermost 1, 2, 4, ... positions of {whole!r}, which cannot leave "
        f"m[{notation(kept)}]; it can leave {', '.join(legal)}"
    )


@cached
def _part_time(time: Terms, kept: Terms) -> Pieces:
    """Parts `time` into what is summed and what is left, which must be `kept`."""
    if foreign := digits.missing(kept, time):
        raise MappingError(
            f"contract_time cannot keep {notation(foreign)}: the stream's time is m[{notation(time)}]"
        )
    pieces = digits.partition(time, digits.missing(time, kept))
    # Bare numbers and plain padding have no digits to say whether they are kept, so try each way.
    ways = [_bare_ways(term, size_of(kept)) if term.atom is None else [((term, s),)] for term, s in pieces]
    for choice in product(*ways):
        parted = tuple(piece for way in choice for piece in way)
        if same_cells(normalize(tuple(term for term, summed in parted if not summed)), kept):
            return parted
    legal = Mapping(tuple(term for term, summed in pieces if term.atom and not summed))
    raise MappingError(
        f"contract_time keeps digits in the order and with the padding that they have in "
        f"m[{notation(time)}]; use {legal!r}, not m[{notation(kept)}]"
    )


def _bare_ways(term: Term, kept_size: int) -> list[Pieces]:
    """A term without digits is kept or summed; a bare number may also keep just an outer factor."""
    ways: list[Pieces] = [((term, False),), ((term, True),)]
    if not term.is_padded:
        common = gcd(term.size, kept_size)
        factors = {
            f for low in range(1, isqrt(common) + 1) if common % low == 0 for f in (low, common // low)
        }
        for factor in sorted(factors - {1, term.size}):
            outer, inner = (term._replace(size=size, live=size) for size in (factor, term.size // factor))
            ways.append(((outer, False), (inner, True)))
    return ways


def _check_accumulators(outer: _Product, columns: int, mode: LaneMode) -> None:
    """Each kept step inside the outermost summed digit holds its partial sums in a slot of its own."""
    first = next((at for at, (_, summed) in enumerate(outer.pieces) if summed), len(outer.pieces))
    inner = tuple(term for term, summed in outer.pieces[first:] if not summed)
    slot = (
        chip.LANES * columns if mode is LaneMode.Interleaved else outer.lane.size * chip.ACCUMULATOR_COLUMNS
    )
    if size_of(inner) * slot > chip.ACCUMULATORS:
        raise ConstraintError(
            f"the contraction needs {size_of(inner) * slot:,} accumulators and there are "
            f"{chip.ACCUMULATORS:,}: {mode.name} takes {slot} for each of the {size_of(inner)} steps of "
            f"m[{notation(inner)}], which lie inside a summed digit of time {outer.time!r}; keep at most "
            f"{chip.ACCUMULATORS // slot} steps there, and move the rest outside the summed digits"
        )
