"""`rngd-jit bench`."""

from __future__ import annotations

import json
from fnmatch import fnmatchcase
from typing import Annotated

import typer

from rngd_jit.cli import options

Suite = Annotated[
    str,
    typer.Argument(
        metavar="SUITE",
        help="int8 (beside a card's timings), vendor (beside its compiler's), gemm, llama and others.",
    ),
]
Only = Annotated[
    str,
    typer.Option(metavar="PATTERN", help="Run the cases whose names match, such as 'k256' or 'k*-reuse4'."),
]


def bench(
    suite: Suite = "int8",
    model: options.Model = options.ModelName.silicon,
    only: Only = "*",
    threads: options.Threads = None,
    as_json: options.Json = False,
) -> None:
    """Run a suite of kernels on all 512 slices, check them against NumPy, and show their cycles."""
    # Imported here so that --help does not wait for them.
    from rich.console import Console

    from rngd_jit.cli.progress import Steps
    from rngd_jit.reports import bench as bench_report
    from rngd_jit.timing.report import WIDTH
    from rngd_jit.tools.bench import installed_suites, measure

    suites = installed_suites()
    if suite not in suites:
        names = ", ".join(suites) or "none; install rngd-jit again"
        raise typer.BadParameter(f"there is no suite {suite!r}. The suites are: {names}", param_hint="SUITE")
    installed = suites[suite].load()()
    cases = [case for case in installed if fnmatchcase(case.name, f"*{only}*")]
    if not cases:
        names = ", ".join(case.name for case in installed)
        raise typer.BadParameter(
            f"no case of {suite} matches {only!r}. Its cases are: {names}", param_hint="--only"
        )

    with Steps([case.name for case in cases]) as steps:
        results = [measure(case, model.value, threads, show) for case, show in zip(cases, steps, strict=True)]

    if as_json:
        typer.echo(json.dumps(bench_report.as_json(results, model.value), indent=2))
    else:
        # A fixed width, because a narrower table would cut digits off its figures.
        Console(width=WIDTH).print(bench_report.as_text(results, model.value))
    if wrong := [result.case.name for result in results if not result.correct]:
        typer.echo(f"values differ from NumPy's in {', '.join(wrong)}", err=True)
        raise typer.Exit(1)
