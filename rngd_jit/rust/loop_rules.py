"""Which `for` loops each release of the vendor's compiler takes."""

from __future__ import annotations

from typing import Any

from rngd_jit.errors import located
from rngd_jit.language.recorder import Recorder, forbid
from rngd_jit.rust import frames
from rngd_jit.rust.choices import stack_at
from rngd_jit.rust.counters import Need
from rngd_jit.rust.releases import applies, hold
from rngd_jit.rust.syntax import Node
from rngd_jit.rust.values import Progression
from rngd_jit.sdk.versions import EVERY, V0_7, V0_8, since, until

GUARD = "loop over a constant range, and guard the work with `if`"


def check_range(node: Node, items: Any, is_unrolled: bool, recorder: Recorder) -> None:
    """Of a loop that is about to be read. A kernel with no release may go over anything."""
    if recorder.sdk is None:
        return
    if is_unrolled:
        hold("there is no #[unroll]; remove it, or use SDK 0.8", until(V0_7), node)
    if isinstance(items, Progression):
        _check_fixed(node, items.numbers, recorder)
        if not items.numbers:
            remedy = "leave the loop out, or put it under a constant `if` on SDK 0.10"
            hold(f"the vendor's compiler refuses a loop over an empty range; {remedy}", EVERY, node)
            return
    if is_unrolled and not _counts_from_zero(items):
        hold("#[unroll] takes only a loop over `0..N`; work the rest out from its counter", since(V0_8), node)


def _check_fixed(node: Node, numbers: range, recorder: Recorder) -> None:
    """Loops are built before they are unrolled, so an unrolled loop's counter is no constant to them."""
    for frame in frames.around():
        if isinstance(frame, frames.Loop) and frame.is_unrolled:
            # Two calls on one line have sites that are only equal.
            call = node, *map(id, stack_at(node, recorder))
            frame.visits[call] = frame.visits.get(call, 0) + 1
            if frame.ranges.setdefault((call, frame.visits[call]), numbers) != numbers:
                hold(
                    "the ends of a range must be constants, but these change with the rounds of the loop at "
                    f"{frame.node.location}, and #[unroll] does not make its counter one; {GUARD}",
                    since(V0_8),
                    node,
                )
                return


def _counts_from_zero(items: Any) -> bool:
    return isinstance(items, Progression) and (items.numbers.start, items.numbers.step) == (0, 1)


def refuse_changing(need: Need, node: Node, items: Any, recorder: Recorder) -> None:
    """Of something that must be a constant, and differs between the rounds of a rolled loop."""
    if need.is_bound:
        remedy = GUARD
    elif applies(until(V0_7)):
        remedy = "write its rounds out one by one, or use SDK 0.8, which has #[unroll]"
    elif _counts_from_zero(items):
        remedy = "add #[unroll] to that loop"
    else:
        remedy = "make that a loop over `0..N`, and add #[unroll] to it"
    runs = "" if recorder.target and recorder.target.is_strict else ". It runs here, timed as rolled"
    with located(need.location):
        forbid(
            f"{need.what} must be a constant, but it changes with the rounds of the loop at "
            f"{node.location}, so the vendor's compiler would refuse this kernel{runs}; {remedy}"
        )
