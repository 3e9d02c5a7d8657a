"""Tries every device function in a checkout of the vendor's furiosa-opt-examples."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import attrs
import numpy as np

from rngd_bench.conformance import arithmetic, expected, movement, networks
from rngd_bench.conformance.answers import Answer
from rngd_bench.conformance.comparing import Comparison, compare, first_match
from rngd_bench.conformance.reasons import Judgement, judge
from rngd_bench.conformance.values import Values
from rngd_jit.errors import KernelError, UsageError
from rngd_jit.reports.lines import paragraphs
from rngd_jit.runtime import Kernel
from rngd_jit.runtime.layout import layout_of
from rngd_jit.sdk.versions import V0_4
from rngd_jit.timing.models import COMPILER, for_release
from rngd_jit.tools import crates, running
from rngd_jit.tools.checking import doubts

CRATE = "furiosa-opt-examples"
MNIST_CYCLES = 17_953
"""The vendor compiler's schedule of the MNIST example under SDK 0.4, from github.com/SOTA-PNU/RNGD-proj."""


@attrs.frozen
class Outcome:
    """How far one function got."""

    name: str
    error: str | None = None
    """Where and why it was refused."""
    instructions: int = 0
    cycles: int = 0
    """In the compiler model."""
    seconds: float = 0.0
    """To read the crate, and to trace, schedule and estimate this function."""
    judgement: Judgement | None = None
    """Only a function under `negative` has one."""
    cycles_under_0_4: int = 0
    """With that SDK's constants, to compare with figures that were published for it."""


@attrs.frozen
class Report:
    """The counts. `str()` is a summary that lists every exception."""

    outcomes: list[Outcome]
    values: Values

    def _ran(self, module: str) -> list[Outcome]:
        return [each for each in self.outcomes if each.name.startswith(f"{module}::") and not each.error]

    def _mnist(self) -> dict[str, Any] | None:
        if not (ran := self._ran("mnist")):
            return None
        later = ran[0].cycles_under_0_4
        return {
            "cycles": ran[0].cycles,
            "with_later_start": later,
            "published": MNIST_CYCLES,
            "error": later / MNIST_CYCLES - 1,
        }

    def _transformer(self) -> dict[str, Any] | None:
        if not (ran := self._ran("transformer")):
            return None
        largest = max(ran, key=lambda each: each.instructions)
        return {"name": largest.name, "instructions": largest.instructions, "seconds": largest.seconds}

    def surprises(self) -> list[str]:
        """What differs from the list of expected differences."""
        counts = self.as_json()
        negative, values = counts["negative"], counts["values"]
        kinds = {
            "disagrees": values["disagreements"],
            "no_output": values["no_output"],
            "no_answer": values["no_answer"],
            "refused": counts["legal"]["failed"],
            **{kind.name: negative[kind.name] for kind in Judgement if kind is not Judgement.same_reason},
        }
        found = {name: kind for kind, names in kinds.items() for name in names}
        return expected.surprises(found, [each.name for each in self.outcomes])

    def as_json(self) -> dict[str, Any]:
        legal = [each for each in self.outcomes if not each.judgement]
        negative = [each for each in self.outcomes if each.judgement]
        return {
            "legal": {
                "total": len(legal),
                "ran": sum(not each.error for each in legal),
                "failed": {each.name: each.error for each in legal if each.error},
            },
            "negative": {
                "total": len(negative),
                "refused": sum(bool(each.error) for each in negative),
                **{
                    kind.name: {each.name: each.error for each in negative if each.judgement is kind}
                    for kind in Judgement
                },
            },
            "values": self.values.as_json(),
            "mnist": self._mnist(),
            "transformer": self._transformer(),
        }

    def __str__(self) -> str:
        counts = self.as_json()
        legal, negative = counts["legal"], counts["negative"]
        lines = [
            f"Legal: {legal['ran']} of {legal['total']} trace, schedule and run.",
            f"Negative: {negative['refused']} of {negative['total']} are refused, "
            f"{len(negative[Judgement.same_reason.name])} for the vendor's own reason.",
            self.values.summary(),
        ]
        if mnist := counts["mnist"]:
            lines.append(
                f"MNIST: {mnist['cycles']:,} cycles in the compiler model; {mnist['with_later_start']:,} "
                f"with SDK 0.4's later start, {mnist['error']:+.1%} from the published {MNIST_CYCLES:,}."
            )
        if largest := counts["transformer"]:
            lines.append(
                f"Transformer: {largest['name']}, the largest with {largest['instructions']:,} "
                f"instructions, is read and estimated in {largest['seconds']:.2f} s from parsed files."
            )
        sections = [paragraphs(lines, " " * 6), str(self.values)]
        exceptions = {"Legal, but refused": legal["failed"]} | {
            kind.value: negative[kind.name] for kind in Judgement if kind is not Judgement.same_reason
        }
        for title, errors in exceptions.items():
            if errors:
                lines = [f"{title} ({len(errors)}):"]
                lines += [f"  {name}" + (f": {error}" if error else "") for name, error in errors.items()]
                sections.append(paragraphs(lines, " " * 6))
        return "\n\n".join(sections)


@attrs.frozen
class Suite:
    """The device functions of the examples crate."""

    root: Path
    features: Sequence[str]
    names: list[str]

    @classmethod
    def at(cls, checkout: Path, features: Sequence[str] = ()) -> Suite:
        for crate in (checkout / CRATE, checkout):
            if (root := crate / "src" / "lib.rs").is_file():
                return cls(root, features, [*crates.functions(root, features)])
        raise UsageError(
            f"{checkout} has no {CRATE}/src/lib.rs. Give a checkout of github.com/furiosa-ai/furiosa-opt "
            "at v0.6.0"
        )

    def run(self, threads: int | None, on_function: Callable[[str], object]) -> Report:
        answers = movement.ANSWERS | arithmetic.ANSWERS | networks.answers(self.root.parents[1])
        outcomes, values = [], Values()
        for name in self.names:
            with doubts():
                outcome, kernel = self._try(name, threads)
                if name.startswith("negative::"):
                    outcome = attrs.evolve(outcome, judgement=judge(name, outcome.error))
                else:
                    _record(values, name, kernel, first_match(answers, name), threads)
            outcomes.append(outcome)
            on_function(name)
        return Report(outcomes, values)

    def _try(self, name: str, threads: int | None) -> tuple[Outcome, Kernel | None]:
        try:
            start = time.perf_counter()
            kernel = crates.Maker(self.root, name, self.features)()
            cycles = kernel.estimate("compiler").cycles
            seconds = time.perf_counter() - start
            _run_on_zeros(kernel, threads)
        except KernelError as error:
            where = f"{Path(error.location.file).name}:{error.location.line}"
            return Outcome(name, f"{where}: {error.message}"), None
        older = kernel.estimate(for_release(COMPILER, V0_4)).cycles
        return Outcome(name, None, len(kernel.trace()), cycles, seconds, cycles_under_0_4=older), kernel


def _record(
    values: Values, name: str, kernel: Kernel | None, answer: Answer | None, threads: int | None
) -> None:
    """`kernel` is None if the function was refused."""
    if kernel is not None and not running.output_views(kernel):
        values.no_output.append(name)
    elif answer is None:
        values.no_answer.append(name)
    elif kernel is None:
        values.comparisons[name] = Comparison(answer.source, 0, ("it was refused",))
    else:
        values.comparisons[name] = compare(kernel, answer, threads)


def _run_on_zeros(kernel: Kernel, threads: int | None) -> None:
    """Zero is a valid index, whatever a kernel computes from it on the way to a gather."""
    views = {parameter.name: parameter.view for parameter in kernel.trace().trace.parameters}
    zeros = {name: np.zeros(layout_of(view).shape, view.dtype.numpy) for name, view in views.items()}
    running.run(kernel, zeros, threads=threads)
