"""Checks one kernel, or each device function of a crate, and collects the warnings."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

import attrs

from rngd_jit.errors import KernelError, KernelWarning, ToolError
from rngd_jit.reports.lines import BAND, band_cell
from rngd_jit.timing.report import table
from rngd_jit.tools.running import Result

T = TypeVar("T")


@contextmanager
def doubts() -> Iterator[list[str]]:
    """A list that holds, once the block is over, each distinct `KernelWarning` raised in it."""
    found: list[str] = []
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", KernelWarning)
        yield found
    found += dict.fromkeys(
        f"{w.filename}{f':{w.lineno}' if w.lineno else ''}: {w.message}"
        for w in caught
        if w.category is KernelWarning
    )


def checked(run: Callable[[], T], strict: bool) -> tuple[T, list[str]]:
    """The result of `run` and its warnings, which `strict` makes an error."""
    with doubts() as found:
        result = run()
    if strict and found:
        raise ToolError("\n".join(found))
    return result, found


@attrs.frozen
class Verdict:
    """What came of checking one function of many."""

    name: str
    cycles: int | None
    error: str | None
    warnings: Sequence[str] = ()
    band: tuple[int, int] | None = None
    skipped: str | None = None
    """Why it was not checked."""

    @classmethod
    def of_generic(cls, name: str, generics: Sequence[str]) -> Verdict:
        flags = " ".join(f"--set {each}=VALUE" for each in generics)
        return cls(name, None, None, skipped=f"it is generic; check it by name, with {flags}")

    @property
    def word(self) -> str:
        return "skipped" if self.skipped else "refused" if self.error else "passed"

    @classmethod
    def of(cls, name: str, run: Callable[[], Result], strict: bool) -> Verdict:
        try:
            result, found = checked(run, strict)
        except KernelError as error:
            return cls(name, None, str(error))
        return cls(name, result.figures.cycles, None, found, result.figures.band)


def as_json(verdicts: Sequence[Verdict], model: str) -> dict[str, Any]:
    return {"model": model, "functions": [attrs.asdict(verdict) for verdict in verdicts]}


def as_text(verdicts: Sequence[Verdict], model: str) -> str:
    rows = [(v.name, v.word, v.cycles or "", band_cell(v.band) if v.band else "") for v in verdicts]
    passed = sum(verdict.word == "passed" for verdict in verdicts)
    skipped = "".join(f"Skipped {v.name}: {v.skipped}.\n" for v in verdicts if v.skipped)
    return (
        f"{table(('function', 'check', 'cycles', 'band'), '<<>>', rows)}\n\n{skipped}"
        f"{passed} of {len(verdicts)} device functions passed. Cycles are the {model} model's.\n{BAND}"
    )
