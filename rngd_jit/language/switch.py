"""The switch engine: moves packets between the slices of a cluster, round rings of neighbours."""

from __future__ import annotations

from itertools import pairwise, product
from math import prod
from typing import NamedTuple

import attrs

from rngd_jit import chip
from rngd_jit.errors import ConstraintError, MappingError
from rngd_jit.isa.stages import Switch
from rngd_jit.isa.switch_config import (
    CustomBroadcastConfig,
    ForwardingConfig,
    InterTransposeConfig,
    RegularConfig,
    SwitchConfig,
)
from rngd_jit.language.checks import (
    check_distinct,
    check_reachable,
    copies,
    in_bytes,
    joined,
    round_up,
    settle,
)
from rngd_jit.language.collect import CanApplyCollect
from rngd_jit.language.recorder import doubt
from rngd_jit.language.space import space
from rngd_jit.language.stream import Stream, TuTensor
from rngd_jit.mapping import (
    Level,
    Mapping,
    MappingLike,
    Nest,
    Padding,
    as_mapping,
    digits,
    live_mask,
    padding_advice,
    walk,
)
from rngd_jit.mapping.notation import notation
from rngd_jit.mapping.terms import Terms, cached, has_padding

Routes = tuple[tuple[int, ...], ...]
"""For each slice of a ring, the slices that it receives from, in order."""


class _Routing(NamedTuple):
    config: SwitchConfig
    slice: Mapping
    time: Mapping
    routes: Routes
    heard: int
    """How many slices each one waits for."""


class SwitchTensor(CanApplyCollect):
    """Packets in the slices that the switch sent them to."""


class CanApplySwitch(TuTensor):
    def switch(
        self, config: SwitchConfig, slice: MappingLike | None = None, time: MappingLike | None = None
    ) -> SwitchTensor:
        """Gives the stream a new Slice and time, as `config` describes. Packets stay whole.

        `time` may be left out, and so may `slice` if the configuration broadcasts nothing.
        """
        stream = self._stream
        _check_input(stream)
        if slice is not None:
            slice = space(stream.recorder.topology, stream.space.chip, stream.space.cluster, slice).slice
        if isinstance(config, ForwardingConfig):
            rule = "Forwarding moves nothing"
            settle(slice, stream.space.slice, "the Slice of switch", rule)
            settle(time, stream.time, "the time of switch", rule)
            return SwitchTensor(stream)
        if isinstance(config, RegularConfig):
            routing = _regular(stream, config, slice, time)
        elif isinstance(config, CustomBroadcastConfig):
            routing = _custom(stream, config, slice, time)
        else:
            raise ConstraintError(
                "the first argument of switch is a configuration, such as "
                f"SwitchConfig.Broadcast1(slice1=4, slice0=1), not {config!r}"
            )
        return SwitchTensor(_routed(stream, routing))


def _check_input(stream: Stream) -> None:
    slices = stream.space.slice.size
    if stream.space.shift % slices != 0 or has_padding(
        stream.space.mapping.split(slices)[1].terms, Padding.Bottom
    ):
        raise ConstraintError(
            f"a switch's rings take in all {slices} slices of a cluster, but the stream is a slice tile with "
            f"{stream.space}; switch the whole tensor, or move the tile to a new one with to_dm"
        )
    if stream.packet.size % stream.word:
        raise ConstraintError(
            f"a switched packet is a multiple of {chip.DM_WORD_BYTES} B, but {stream.packet!r} "
            f"is {in_bytes(stream.dtype, stream.packet.size)}; fetch "
            + padding_advice(stream.packet, round_up(stream.packet.size, stream.word))
        )


def _routed(stream: Stream, routing: _Routing) -> Stream:
    old = stream.space
    clusters = old.mapping.split(old.slice.size)[0]
    new = attrs.evolve(old, slice=routing.slice, mapping=joined(clusters, routing.slice))
    stage = Switch(
        config=routing.config,
        ring=len(routing.routes),
        space=new.mapping,
        time=routing.time,
        input_flits=stream.time.size * round_up(stream.packet.size, stream.flit) // stream.flit,
        routes=routing.routes,
    )
    switched = stream.then(stage, space=new, time=routing.time)
    check_distinct(switched.terms, "the stream after the switch")
    check_reachable(new.mapping.terms, Mapping(switched.local_terms).terms, stream.sources[0].remote)
    is_broadcast = not isinstance(routing.config, InterTransposeConfig)
    if live := _partly_live(old.mapping.terms, routing.routes, routing.heard, is_broadcast):
        doubt(
            f"{routing.config!r} makes a slice wait for {routing.heard} others, of which only {live} "
            f"{'are' if live > 1 else 'is'} live in {old.slice!r}. A card has been seen to hang on such a "
            "ring, unless a single live slice broadcasts; choose a configuration that selects only the live "
            "slices, make them all live, or move the cells with to_dm"
        )
    return switched


@cached
def _partly_live(slices: Terms, routes: Routes, heard: int, is_broadcast: bool) -> int:
    """The live sources of a slice that has some but not all, or else 0. A broadcast may have just one."""
    ring, mask = len(routes), live_mask(slices)
    rings = {mask >> first & (1 << ring) - 1 for first in range(0, mask.bit_length(), ring)}
    counts = (sum(live >> source & 1 for source in route) for live in rings for route in set(routes))
    return max((count for count in counts if (1 if is_broadcast else 0) < count < heard), default=0)


def _regular(
    stream: Stream, config: RegularConfig, slice: Mapping | None, time: MappingLike | None
) -> _Routing:
    sizes, parts = config.sizes, {}
    for name, whole in (("slice", stream.space.slice), ("time", stream.time)):
        inner = sizes[f"{name}1"] * sizes[f"{name}0"]
        if whole.size % inner:
            raise ConstraintError(
                f"{config!r} takes the innermost {inner} positions of the stream's {name}, which must divide "
                f"the {whole.size} of {whole!r}; use smaller numbers"
            )
        rest, parts[f"{name}0"] = whole.split(sizes[f"{name}0"])
        parts[f"{name}2"], parts[f"{name}1"] = rest.split(sizes[f"{name}1"])

    order = ("slice2", *config.ring_order)
    parts["X"] = as_mapping(sizes["X"])
    rule = f"{config!r} gives m[{', '.join(order)}]"
    if "X" in order and sizes["X"] > 1:
        rule += f", where X is any new axis, bare number or padding of {sizes['X']} positions"
        if slice is None:
            example = joined(*(parts[part] for part in order))
            raise MappingError(f"switch needs the new Slice: {rule}, as in {example!r}")
        inside = prod(sizes[part] for part in order[order.index("X") + 1 :])
        parts["X"] = slice.split(inside)[0].split(sizes["X"])[1]
        _check_broadcast(stream, parts["X"].terms)
    slice = settle(slice, joined(*(parts[part] for part in order)), "the Slice of switch", rule)
    order = ("time2", *config.time_order)
    rule = f"{config!r} gives m[{', '.join(order)}]"
    time = settle(time, joined(*(parts[part] for part in order)), "the time of switch", rule)
    return _Routing(config, slice, time, _regular_routes(config), sizes["X"])


@cached
def _regular_routes(config: RegularConfig) -> Routes:
    """A slice hears those that agree with it in the parts that stay in Slice."""
    sizes, routes = config.sizes, []
    for place in product(*(range(sizes[part]) for part in config.ring_order)):
        own = dict(zip(config.ring_order, place, strict=True))
        high, low = ([own[part]] if part in own else range(sizes[part]) for part in ("slice1", "slice0"))
        routes.append(tuple(one * config.slice0 + zero for one in high for zero in low))
    return tuple(routes)


def _check_broadcast(stream: Stream, slots: Terms) -> None:
    """The slices that receive copies are new to the stream, and may be written."""
    if held := digits.repeated(stream.terms + digits.digits(slots)) or digits.repeated(slots):
        raise MappingError(
            f"a switch broadcasts along new digits, each used once, but m[{notation(slots)}] repeats "
            f"{notation(held)}: the stream has {stream.space}, time {stream.time!r}, packet "
            f"{stream.packet!r}. Use a new axis or a bare number"
        )
    for kind in (Padding.Zero, Padding.Bottom):
        if has_padding(slots, kind):
            raise MappingError(
                f"a switch writes copies to every slice of m[{notation(slots)}], so its padding cannot be "
                f"Padding.{kind.name}; use plain padding"
            )


def _custom(
    stream: Stream, config: CustomBroadcastConfig, slice: Mapping | None, time: MappingLike | None
) -> _Routing:
    old = stream.space.slice
    if slice is None:
        raise MappingError(
            f"CustomBroadcast routes by the mappings, so give switch the Slice to make of {old!r}"
        )
    leaving = digits.missing(old.terms, slice.terms)
    time = _custom_time(stream, slice, leaving, time)
    moved = time.split(time.size // stream.time.size)[1]
    ring = next(
        size
        for size in (1 << power for power in range(old.size.bit_length()))
        if size >= moved.size and old.split(size)[0] == slice.split(size)[0]
    )
    # Terms whose digits the old Slice lacks are the broadcast, and so is padding that it did not have.
    before, after = old.split(ring)[1], slice.split(ring)[1]
    new = digits.missing(slice.terms, old.terms)
    added = tuple(term for term in after.terms if not term.atom and term not in before.terms)
    _check_broadcast(stream, digits.only(slice.terms, new) + added)
    if config.ring_size not in (None, ring):
        raise ConstraintError(
            f"the ring of a switch from {old!r} to {slice!r} is {ring} slices, outside which the two agree; "
            f"use ring_size={ring}, not {config.ring_size}"
        )
    routes = _custom_routes(before.terms, after.terms, moved.terms)
    return _Routing(CustomBroadcastConfig(ring), slice, time, routes, moved.size)


def _custom_time(stream: Stream, slice: Mapping, leaving: Terms, given: MappingLike | None) -> Mapping:
    """The stream's time, then the digits that leave Slice, in the order that they had there."""
    old = stream.space.slice
    left = Mapping(tuple(term._replace(size=term.live) for term in digits.only(old.terms, leaving)))
    derived = joined(stream.time, left)
    if given is None:
        return derived
    time, advice = as_mapping(given), f"; with Slice {slice!r}, use time {derived!r}"
    steps, rest = divmod(time.size, stream.time.size)
    if rest or time.split(steps)[0] != stream.time:
        raise MappingError(
            f"a switch keeps the stream's time {stream.time!r} and puts what leaves Slice inside it, which "
            f"{time!r} does not{advice}"
        )
    moved = time.split(steps)[1]
    if dropped := digits.missing(leaving, moved.terms):
        raise MappingError(
            f"a switch may drop only padding, but {notation(dropped)} of {old!r} is in neither the new Slice "
            f"nor time {time!r}{advice}"
        )
    if digits.missing(moved.terms, leaving) or copies(old.terms) % copies(moved.terms) or steps > old.size:
        raise MappingError(f"a switch adds to time only what leaves Slice {old!r}, not {moved!r}{advice}")
    strides = [loop.stride for loop in walk((Level(moved.terms),), (Level(old.terms),)).loops if loop.stride]
    if any(outer < inner for outer, inner in pairwise(strides)):
        raise MappingError(
            f"packets arrive in slice order, so {moved!r} must keep the order of {old!r}{advice}"
        )
    return time


@cached
def _custom_routes(before: Terms, after: Terms, moved: Terms) -> Routes:
    sources = (Level(before),)
    firsts, steps = (_addresses(walk((Level(terms),), sources)) for terms in (after, moved))
    offsets = dict.fromkeys(steps.values())
    return tuple(
        tuple(firsts[at] + offset for offset in offsets) if at in firsts else ()
        for at in range(Mapping(after).size)
    )


def _addresses(nest: Nest) -> dict[int, int]:
    """Where each position of a nest lies in its buffer."""
    found = {0: 0}
    for loop in nest.loops:
        found = {
            position + trip * loop.step: address + trip * loop.stride
            for position, address in found.items()
            for trip in range(loop.trips)
        }
    return found
