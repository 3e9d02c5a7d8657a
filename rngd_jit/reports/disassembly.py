"""A kernel's listing, with its source and a summary."""

from __future__ import annotations

import os
from collections import Counter
from typing import Any

from rngd_jit.analysis.memory import peaks
from rngd_jit.analysis.profile import program_of
from rngd_jit.isa.program import Program
from rngd_jit.reports import lines as fitting
from rngd_jit.runtime import Kernel
from rngd_jit.text import Lines, Row, printable
from rngd_jit.timing.report import table

_INDENT = " " * 6


def _families(program: Program) -> dict[str, dict[str, int]]:
    counts = Counter((step.queue, step.kind) for step in program)
    families: dict[str, dict[str, int]] = {}
    for (queue, kind), count in sorted(counts.items()):
        families.setdefault(queue, {})[kind] = count
    return families


def _summary(program: Program) -> list[str]:
    rows: list[Row] = [
        (name, use["peak"], use["size"], f"{use['peak'] / use['size']:.0%}", use["top"])
        for name, use in peaks(program).items()
    ]
    families = (
        f"{queue}: {', '.join(f'{count:,} {kind}' for kind, count in kinds.items())}"
        for queue, kinds in _families(program).items()
    )
    return [
        f"{program.trace.name} ({program.trace.topology}): {len(program):,} instructions",
        *families,
        *table(("a slice's", "peak B", "of", "share", "top"), "<>>>>", rows).split("\n"),
    ]


def _folded(line: str) -> str:
    """A field to a line."""
    return f"\n{_INDENT[2:]}| ".join(fitting.wrap(field, _INDENT) for field in line.split(" | "))


def _listing(program: Program) -> list[str]:
    return [printable(line) for line in str(program).split("\n")]


def disasm(kernel: Kernel, lineinfo: bool = False, wrap: bool = False) -> str:
    """One line for each instruction, and then a summary; every other line starts with `#`.

    `lineinfo` puts the source above the instructions that it issued. `wrap` folds lines to 100 columns.
    """
    program = program_of(kernel)

    def comment(text: str) -> str:
        return fitting.wrap(f"# {printable(text)}", "#   ")

    lines, shown = [], None
    for step, line in zip(program, _listing(program), strict=True):
        if lineinfo and step.location != shown:
            shown = step.location
            lines.append(comment(f"{os.path.basename(step.file)}:{step.line}  {shown.text}"))
        lines.append(_folded(line) if wrap else line)
    return Lines("\n".join([*lines, "#", *map(comment, _summary(program))]))


def as_json(kernel: Kernel) -> dict[str, Any]:
    program = program_of(kernel)
    issued = enumerate(zip(program, program.after, _listing(program), strict=True))
    return {
        "kernel": program.trace.name,
        "instructions": [
            {"position": position, "queue": step.queue, "kind": step.kind, "after": sorted(after)}
            | {"file": step.file, "line": step.line, "source": step.location.text, "text": text}
            for position, (step, after, text) in issued
        ],
        "families": _families(program),
        "memory": peaks(program),
    }
