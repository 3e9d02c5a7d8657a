"""Counts the comparisons of values, family by family. A family is a top-level module of the crate."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import attrs

from rngd_bench.conformance.answers import Source
from rngd_bench.conformance.comparing import Comparison
from rngd_jit.reports.lines import paragraphs
from rngd_jit.timing.report import table


@attrs.frozen
class Values:
    """Every legal function is in one of the three."""

    comparisons: dict[str, Comparison] = attrs.field(factory=dict)
    no_output: list[str] = attrs.field(factory=list)
    no_answer: list[str] = attrs.field(factory=list)

    def _counts(self, names: Iterable[str]) -> dict[str, Any]:
        found = [self.comparisons[name] for name in names if name in self.comparisons]
        return {
            **{
                source.name: {
                    "total": sum(each.source is source for each in found),
                    "agree": sum(each.source is source and each.agrees for each in found),
                }
                for source in Source
            },
            "cells": sum(each.cells for each in found),
        }

    def as_json(self) -> dict[str, Any]:
        families: dict[str, list[str]] = {}
        for name in sorted([*self.comparisons, *self.no_output, *self.no_answer]):
            families.setdefault(name.partition("::")[0], []).append(name)
        return {
            **self._counts(self.comparisons),
            "families": {
                family: {"functions": len(names), **self._counts(names)} for family, names in families.items()
            },
            "disagreements": {
                name: {"source": each.source.name, "faults": each.faults, "note": each.note}
                for name, each in self.comparisons.items()
                if not each.agrees
            },
            "no_output": self.no_output,
            "no_answer": self.no_answer,
        }

    def summary(self) -> str:
        counts = self._counts(self.comparisons)
        tested, derived = (f"{counts[s.name]['agree']} of {counts[s.name]['total']}" for s in Source)
        return (
            f"Values: {tested} agree with the vendor's tests as restated here, and {derived} with derived "
            f"answers, over {counts['cells']:,} cells."
        )

    def __str__(self) -> str:
        """The families, and then every function that does not agree or was not compared."""
        counts = self.as_json()

        def share(count: dict[str, int]) -> str:
            return f"{count['agree']} of {count['total']}" if count["total"] else ""

        rows = [
            (name, family["functions"], *(share(family[source.name]) for source in Source), family["cells"])
            for name, family in counts["families"].items()
        ]
        lines = []
        if differing := counts["disagreements"]:
            lines += ["", f"Values that disagree ({len(differing)}):"]
            for name, each in differing.items():
                lines += [f"  {name}", *(f"    {text}" for text in (*each["faults"], each["note"]) if text)]
        for title, names in {"No output to compare": self.no_output, "No answer": self.no_answer}.items():
            if names:
                lines += ["", f"{title} ({len(names)}):", *(f"  {name}" for name in names)]
        header = ("family", "functions", "vendor's tests", "derived", "cells")
        return "\n".join(filter(None, [table(header, "<>>>>", rows), paragraphs(lines, " " * 6)]))
