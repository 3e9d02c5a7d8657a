"""The planner's best plans, as text and as JSON."""

from __future__ import annotations

import textwrap
from collections import Counter
from collections.abc import Sequence
from typing import Any

from rngd_jit.timing import MODELS, Timing
from rngd_jit.timing.report import WIDTH

Plans = Sequence[tuple[str, Timing]]

_LEGEND = (
    "limit: the busiest queue, its share of the cycles, and the resource that holds up most of its work. An "
    "axis is cut into tiles in time, then among clusters and slices; its last number is a slice's length."
)


def _limit(timing: Timing) -> tuple[str, str]:
    """The busiest queue, and what bounds most of its cycles."""
    queue = max(timing.busy, key=timing.busy.__getitem__)
    bounds: Counter[str] = Counter()
    for span in timing.spans:
        if queue in span.queues:
            bounds[span.limit] += span.cycles
    return queue, bounds.most_common(1)[0][0]


def as_text(spec: str, plans: Plans) -> str:
    model = plans[0][1].model
    lines = [f"{spec}: the {model} model predicts {MODELS[model].predicts}.", ""]
    lines.append(f"{'plan':>4} {'cycles':>13} {'band':>29} {'MAC/ns':>10}  limit")
    for rank, (words, timing) in enumerate(plans, 1):
        (queue, bound), band = _limit(timing), "{:,} to {:,}".format(*timing.band)
        limit = f"{queue} {timing.busy[queue] / timing.cycles:.0%}, {bound}"
        lines.append(f"{rank:>4} {timing.cycles:>13,} {band:>29} {timing.mac_per_ns:>10,.1f}  {limit}")
        for part in words.split("; "):
            lines += textwrap.wrap(part, WIDTH, initial_indent=" " * 6, subsequent_indent=" " * 8)
    return "\n".join([*lines, "", *textwrap.wrap(_LEGEND, WIDTH)])


def as_json(spec: str, plans: Plans) -> dict[str, Any]:
    records = [
        {
            "plan": words,
            "cycles": timing.cycles,
            "band": list(timing.band),
            "mac_per_ns": timing.mac_per_ns,
            **dict(zip(("limit", "bound"), _limit(timing), strict=True)),
            "busy": timing.busy,
        }
        for words, timing in plans
    ]
    return {"spec": spec, "model": plans[0][1].model, "plans": records}
