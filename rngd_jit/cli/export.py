"""`rngd-jit export`."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

from rngd_jit.cli import options
from rngd_jit.cli.run import Inputs, Seed, show_warnings

Folder = Annotated[Path, typer.Option("--output", "-o", metavar="FOLDER", help="Where to write the crate.")]
Sdk = Annotated[
    str | None,
    typer.Option(
        metavar="VERSION",
        help="The release of furiosa-opt to write for, such as 0.10.",
        show_default="the kernel's own, or else the newest",
    ),
]
Force = Annotated[bool, typer.Option("--force", help="Replace the crate's files in a folder that exists.")]
Test = Annotated[bool, typer.Option(help="Add a host test, with the inputs and outputs of a run.")]


def export(
    kernel: options.KernelSpec,
    folder: Folder,
    sdk: Sdk = None,
    settings: options.Settings = None,
    features: options.Features = None,
    force: Force = False,
    test: Test = True,
    inputs: Inputs = None,
    scalars: options.Scalars = None,
    seed: Seed = None,
) -> None:
    """Write a kernel as a Cargo crate for the vendor's SDK, with a test that holds it to a run here."""
    # Imported here so that --help does not wait for them.
    from rngd_jit.text import printable
    from rngd_jit.tools import checking, exporting, loading

    loaded = loading.load_kernel(kernel, settings or (), features or ())

    def write() -> Path:
        numbers = options.scalars(scalars, loaded)
        return exporting.export(
            loaded, folder, sdk, force=force, test=test, inputs=inputs or (), scalars=numbers, seed=seed
        )

    library, doubts = checking.checked(write, strict=False)
    show_warnings(doubts)
    typer.echo(f"Wrote {printable(str(library))}. Read back, it gives the same instructions.")
    typer.echo("It has not been through the vendor's compiler." + " There, start with `cargo test`." * test)
