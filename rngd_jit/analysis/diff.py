"""Which instructions differ between two kernels."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence

import attrs

from rngd_jit.analysis.matching import runs
from rngd_jit.analysis.profile import KernelAnalysis
from rngd_jit.isa.listing import Listing


@attrs.frozen
class Step:
    """An instruction. `fields` are those of its listing, less what any unrelated edit would shift."""

    position: int
    queue: str
    kind: str
    source: str
    fields: tuple[str, ...]
    cycles: int
    limit: str
    begin: int = 0
    """Of its first round."""
    times: int = 1


@attrs.frozen
class Change:
    """One side is None for an instruction that was added or removed."""

    before: Step | None
    after: Step | None

    @property
    def kind(self) -> str:
        if self.before and self.after:
            if self.before.fields != self.after.fields:
                return "changed"
            return "same" if self.before.cycles == self.after.cycles else "retimed"
        return "removed" if self.before else "added"

    def lines(self) -> Iterator[str]:
        steps = [step for step in (self.before, self.after) if step]
        source, cycles, limit = (
            " -> ".join(dict.fromkeys(texts))
            for texts in zip(*((step.source, f"{step.cycles:,}", step.limit) for step in steps), strict=True)
        )
        yield f"{self.kind} {steps[0].kind} on {steps[0].queue}, {source}: {cycles} cycles, limit {limit}"
        yield from self.edits()

    def edits(self) -> Iterator[str]:
        """The fields that differ."""
        old, new = (step.fields if step else () for step in (self.before, self.after))
        for equal, ours, theirs in runs(old, new):
            if not equal:
                yield from (f"  - {field}" for field in old[ours])
                yield from (f"  + {field}" for field in new[theirs])


def steps_of(profile: KernelAnalysis) -> list[Step]:
    """In source order, so that one instruction which the scheduler moves does not hide the rest.

    The cycles are those of all rounds.
    """
    listing, steps = Listing(profile.program.trace), {}
    for position, each in enumerate(profile.program):
        labels = [f"span {'/'.join(map(repr, each.regions))}"] if each.regions else []
        fields = tuple(filter(None, (*listing.fields(each), *labels)))
        issue = profile.issues.get(position)
        cycles, limit = (issue.cycles, issue.first.limit) if issue else (0, "none")
        rounds = (issue.first.begin, issue.times) if issue else (0, 0)
        source = f"{os.path.basename(each.file)}:{each.line}"
        steps[each.number] = Step(position, each.queue, each.kind, source, fields, cycles, limit, *rounds)
    return [steps[number] for number in sorted(steps)]


def aligned(
    old: Sequence[Step], new: Sequence[Step], exactly: bool = True
) -> Iterator[tuple[Step | None, Step | None]]:
    """Pairs equal instructions first, and then, between those, the ones of the same kind."""
    a, b = ([(s.queue, s.kind, s.fields if exactly else ()) for s in steps] for steps in (old, new))
    for equal, ours, theirs in runs(a, b):
        if equal:
            yield from zip(old[ours], new[theirs], strict=True)
        elif exactly:
            yield from aligned(old[ours], new[theirs], exactly=False)
        else:
            yield from ((step, None) for step in old[ours])
            yield from ((None, step) for step in new[theirs])
