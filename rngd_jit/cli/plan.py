"""`rngd-jit plan`."""

from __future__ import annotations

import json
from typing import Annotated

import typer

from rngd_jit.cli import options

Spec = Annotated[str, typer.Argument(metavar="SPEC", help="An einsum of two operands, such as 'mk,kn->mn'.")]
Sizes = Annotated[
    list[str] | None,
    typer.Option(
        "--set", metavar="NAME=VALUE", help="The size of a letter; or dtype, or out, as in dtype=i8."
    ),
]
Top = Annotated[int, typer.Option(min=1, max=100, metavar="N", help="How many plans to list.")]


def plan(
    spec: Spec,
    settings: Sizes = None,
    top: Top = 5,
    model: options.Model = options.ModelName.compiler,
    as_json: options.Json = False,
) -> None:
    """List the best plans for a contraction, with their cycles and limits. `einsum` takes the first."""
    # Imported here so that --help does not wait for them.
    from rngd_jit.reports import plans as report
    from rngd_jit.tools.planning import ranked

    plans = ranked(spec, settings or (), top, model.value)
    typer.echo(json.dumps(report.as_json(spec, plans), indent=2) if as_json else report.as_text(spec, plans))
