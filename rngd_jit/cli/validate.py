"""`rngd-jit validate`."""

from __future__ import annotations

import json
from fnmatch import fnmatchcase
from typing import Annotated

import typer

from rngd_jit.cli import options

Only = Annotated[
    str, typer.Option(metavar="PATTERN", help="Show the figures whose names match, such as 'store'.")
]
OneModel = Annotated[
    options.ModelName | None, typer.Option(help="Show the figures of one model.", show_default="both")
]
Every = Annotated[bool, typer.Option("--all", help="Show every figure, and not only the summary.")]


def validate(
    model: OneModel = None, only: Only = "*", as_json: options.Json = False, every: Every = False
) -> None:
    """Rebuild the kernels whose real timings are known, and show the models' errors, unfitted and fitted."""
    from rngd_jit.tools import validation  # imported here so that --help does not wait for it

    installed = validation.installed_figures()
    figures = [f for f in installed if model in (None, f.model) and fnmatchcase(f.name, f"*{only}*")]
    if not figures:
        remedy = "leave --only out to see them all" if installed else "install rngd-jit again"
        raise typer.BadParameter(f"no figure matches {only!r}; {remedy}", param_hint="--only")
    comparisons = [validation.compare(figure) for figure in figures]
    if as_json:
        typer.echo(json.dumps(validation.as_json(comparisons), indent=2))
    elif every or only != "*":
        typer.echo(validation.as_text(comparisons))
    else:
        typer.echo(f"{validation.as_summary(comparisons)}\n\n--all shows each figure, and --only some.")
