"""`rngd-jit conformance`."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Annotated

import typer

from rngd_jit.cli import options

Checkout = Annotated[
    Path, typer.Argument(metavar="CHECKOUT", help="A checkout of furiosa-opt, or its examples crate.")
]
Strict = Annotated[
    bool,
    typer.Option("--strict", help="Exit with status 1 unless the differences are just the expected ones."),
]


def conformance(
    checkout: Checkout,
    features: options.Features = None,
    threads: options.Threads = None,
    strict: Strict = False,
    as_json: options.Json = False,
) -> None:
    """Run the vendor's furiosa-opt-examples, and count those that run, are refused, or agree in value."""
    # Imported here so that --help does not wait for them.
    from rngd_bench.conformance import Suite
    from rngd_jit.cli.progress import Tally

    suite = Suite.at(checkout, features or ())
    with Tally(len(suite.names)) as tally:
        report = suite.run(threads, tally.finish)
    typer.echo(json.dumps(report.as_json(), indent=2) if as_json else str(report))
    if strict and (surprises := report.surprises() or ["there is no device function"] * (not suite.names)):
        typer.echo("\n  ".join([f"Not as expected ({len(surprises)}):", *surprises]), err=True)
        raise typer.Exit(1)
