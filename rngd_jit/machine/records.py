"""The integer records that the encoder writes and the engines decode.

A field that is called `..._at` holds the address of an array. Distances are in elements unless they say so.
"""

from __future__ import annotations

from typing import Any

import numpy as np


def _record(*integers: str, **nested: np.dtype[Any]) -> np.dtype[Any]:
    return np.dtype([*((name, np.int64) for name in integers), *nested.items()])


SPACE = _record("base", "nbytes")
"""One stretch of host memory. Each thread has a table of these, its frame."""

CONSTANTS, OWN, POISONS, DM, TRF, VRF, SPM, RING_IN, RING_OUT, KEPT, FIRST_HBM = range(11)
"""The frame's entries. CONSTANTS starts at address 0. OWN is the thread's scratch and its own slice's worth
of DM, TRF and VRF. POISONS has each buffer's poison. The RING spaces carry an inter-slice reduce.
KEPT is the thread's too, and holds packed operands that its next slices will want again."""

ENTRY = _record("key", "source", "nbytes", "wild")
ENTRY_BYTES = 64
"""The room for that record, before an operand that is packed whole. In KEPT, entries lie end to end up to
one whose key is 0, as the first's is at the start. `wild` is what the packer gave, or -1 before that."""

NOISE = 256
"""The least poison that is a seed, and not a byte."""

HEADER_BYTES = 512
"""The start of OWN: the offending value of a fault, and then the copy engine's bounds."""

OK, OUT_OF_BOUNDS, BAD_INDEX, PAUSED, WAITING = range(5)

PORT = _record("space", "offset", "nbytes", "bits", "origins_at", "start", "advance")
"""Where an operand is: in `nbytes` from byte `offset` of a space, from element `origins[slice] + start`.
In a chain, `advance` is 1 if it moves on from chunk to chunk and 0 if it is a register."""

LOOP = _record("trips", "source", "target", "other")

NEST = _record("blocks", "depth", "loops_at", rows=LOOP, run=LOOP)
"""`blocks` trips through `depth` outer loops, innermost first, around the two innermost."""

STEP = _record("engine", "operands_at", "live_at")

PHASE = _record("steps_at", "steps", "slices_at", "slices", "slice_work", "ordered")

WORKER = _record("number", "shares", "frame", "budget", "phase", "place", "step")
"""One of a run's threads, of which there are `shares`: the phase that it has reached, and its last fault."""

COPY = _record(
    "mover", "bounds", "weights_at", "rooms_at", "index_rows", "index_scale", "index_source", "index_target",
    nest=NEST, source=PORT, target=PORT, index=PORT,
)  # fmt: skip
"""A bound has `depth + 2` weights (run, rows, outer loops), and a room for each slice. A row that the index
picks moves the source by `index_source` and the target by `index_target`."""

LINK = _record("function", out=PORT, a=PORT, b=PORT, c=PORT)
CHAIN = _record("elements", "links", "links_at")
CHUNK = 512
"""The elements that a chain takes through all its links at a time: 2 KiB a register, so they stay in L1."""

REDUCE = _record("outer", "steps", "step_stride", "inner", "tree", source=PORT, target=PORT)

OPERAND = _record(
    "pack", "number", "pitch", "lanes", "step_bits", "offsets_at", "outputs_at", "steps_at", "whole_bytes",
    "key", port=PORT, packed=PORT,
)  # fmt: skip
"""A contraction's rows or its sets of weights, and the function that packs them `pitch` bytes apart. The
tables count bytes: for each one, `lanes` offsets in the port and one in the target; and along the depth, an
offset for every `2**step_bits` elements. With `whole_bytes` it is packed at once, and with a `key` kept. With
no `pack` it is read where it lies."""

CONTRACT = _record(
    "depth", "block", "panel", "group", "multiply", "shape", "unit_bits", "places_at",
    "slices_ahead", "last_slice", "pace", nest=NEST, rows=OPERAND, weights=OPERAND, target=PORT, ahead=PORT,
)  # fmt: skip
"""At each trip of the nest's outer loops, which count bytes and whose `other` is the weights' stride, every
row meets every set: a `panel` of rows and a `group` of sets at a time, for a `block` of the depth.
Meanwhile it prefetches from `ahead`, as that lies for a later slice, `pace` bytes at a time."""
