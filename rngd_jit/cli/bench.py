"""`rngd-jit bench`."""

from __future__ import annotations

import json
from fnmatch import fnmatchcase
from typing import Annotated

import typer

from rngd_jit.cli import options

Only = Annotated[
    str,
    typer.Option(metavar="PATTERN", help="Run the cases whose names match, such as 'k256' or 'k*-reuse4'."),
]


def bench(
    model: options.Model = options.ModelName.silicon,
    only: Only = "*",
    threads: options.Threads = None,
    as_json: options.Json = False,
) -> None:
    """Run INT8 contractions on all 512 slices, check them against NumPy, and compare cycles with a card."""
    # Imported here so that --help does not wait for them.
    from rich.console import Console

    from rngd_jit.cli.progress import Steps
    from rngd_jit.timing.report import WIDTH
    from rngd_jit.tools import bench_report
    from rngd_jit.tools.bench import installed_cases, measure

    installed = installed_cases()
    cases = [case for case in installed if fnmatchcase(case.name, f"*{only}*")]
    if not cases:
        names = ", ".join(case.name for case in installed) or "none; install rngd-jit again"
        raise typer.BadParameter(f"no case matches {only!r}. The cases are: {names}", param_hint="--only")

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
