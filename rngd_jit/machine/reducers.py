"""Encodes the vector engine's two reducers. Padding is replaced by the operation's identity first."""

from __future__ import annotations

import numpy as np

from rngd_jit.chip import NARROW_WIDTH
from rngd_jit.isa.memory import SLICE_STRIDE
from rngd_jit.isa.vector import InterSliceReduce, IntraSliceReduce
from rngd_jit.machine import records
from rngd_jit.machine.encoder import BARRIER
from rngd_jit.machine.engines import vector
from rngd_jit.machine.engines.alu import I32_MAX, I32_MIN
from rngd_jit.machine.flow import Flow
from rngd_jit.machine.places import Place, Stored, aligned
from rngd_jit.mapping import Level, live_mask
from rngd_jit.mapping.digits import mentions, partition
from rngd_jit.mapping.terms import Term, blank, compact, normalize, size_of, split

_IDENTITIES = {
    "add": np.int32(0),
    "add_saturating": np.int32(0),
    "maximum": np.int32(I32_MIN),
    "minimum": np.int32(I32_MAX),
    "last_tag": np.int32(-1),
    "float_add": np.float32(0),
    "float_multiply": np.float32(1),
    "float_maximum": np.float32(-np.inf),
    "float_minimum": np.float32(np.nan),  # which it ignores. Infinity would win over a row of NaNs.
}


def intra_slice(flow: Flow, stage: IntraSliceReduce, name: str) -> None:
    """Folds the stage's axis with the scalar operation of that name."""
    pieces = partition(flow.time, stage.axis.terms)
    last = max((at + 1 for at, (_, reduced) in enumerate(pieces) if reduced), default=0)
    outer = compact(tuple(term for term, reduced in pieces[:last] if not reduced))
    steps = compact(tuple(term for term, reduced in pieces if reduced))
    tree = flow.packet if mentions(flow.packet, stage.axis.terms) else ()
    inner = compact(tuple(term for term, _ in pieces[last:]) + (() if tree else flow.packet))
    identity = _IDENTITIES[name].tobytes()
    source = flow.arrange((Level(normalize(outer + steps + inner + tree)),), identity)
    target = flow.temporary((Level(normalize(outer + inner)),))
    stride = size_of(inner) * (NARROW_WIDTH if tree else 1)
    _emit(flow, name, (size_of(outer), size_of(steps), stride, size_of(inner), bool(tree)), source, target)
    flow.time, flow.packet = stage.time.terms, stage.packet.terms
    flow.rest(target)


def inter_slice(flow: Flow, stage: InterSliceReduce) -> None:
    """Every slice sends its stream; each ring's first slice reduces them; the output's slices read that."""
    encoder, levels = flow.encoder, (Level(compact(flow.time + flow.packet)),)
    count = size_of(levels[0].terms)
    pitch = aligned(4 * count)
    rings = split(flow.space, stage.ring)[0]

    def exchange(space: int) -> Place:
        encoder.sizes[space] = max(encoder.sizes[space], pitch * encoder.slices)
        return Place(space, 0, pitch * encoder.slices, pitch)

    sent = Stored(exchange(records.RING_IN), 32, flow.space, flow.shift, levels)
    members = live_mask((*rings, Term(None, 1, stage.ring, stage.ring))) << flow.shift
    identity, holes = _IDENTITIES[stage.operation.value[0]].tobytes(), flow.holes(sent)
    if holes or members != sent.slices or not flow.is_dense(levels):
        encoder.fill_bytes(sent.place, 4 * count, members, encoder.constant(identity))
    flow.write(sent)
    flow.mask(sent, holes, identity)
    encoder.steps.append(BARRIER)
    reduced = Stored(
        exchange(records.RING_OUT), 32, normalize((*rings, blank(stage.ring))), flow.shift, levels
    )
    _emit(flow, stage.operation.value[0], (1, stage.ring, sent.pitch, count, False), sent, reduced)
    encoder.steps.append(BARRIER)
    flow.space, flow.time = stage.space.terms, stage.time.terms
    flow.rest(reduced._replace(unit=SLICE_STRIDE))


def _emit(flow: Flow, name: str, shape: tuple[int, ...], source: Stored, target: Stored) -> None:
    record = np.array(
        [(*shape, flow.encoder.own_port(source), flow.encoder.own_port(target))], records.REDUCE
    )
    engine = vector.reduction(name)
    flow.encoder.emit(f"reduce_{name}", engine, record, target.slices, shape[0] * shape[1] * shape[3])
