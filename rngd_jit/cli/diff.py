"""`rngd-jit diff`."""

from __future__ import annotations

import json
from typing import Annotated

import typer

from rngd_jit.cli import options
from rngd_jit.errors import UsageError, warning_once

Other = Annotated[
    str | None,
    typer.Argument(metavar="[KERNEL]", help="The kernel or schedule after; by default the same kernel."),
]
Both = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="NAME=VALUE[,VALUE]", help="An argument for both, or its value for each."),
]
Before = Annotated[
    list[str] | None, typer.Option(metavar="NAME=VALUE", help="An argument for the first alone.")
]
After = Annotated[
    list[str] | None, typer.Option(metavar="NAME=VALUE", help="An argument for the second alone.")
]


def _readers(first: str, second: str) -> tuple[str, str]:
    """The kernel in whose language each side's `--set` is read. A schedule file has none."""
    return second if options.is_schedule(first) else first, first if options.is_schedule(second) else second


def diff(
    kernel: options.KernelOrSchedule,
    other: Other = None,
    settings: Both = None,
    before: Before = None,
    after: After = None,
    features: options.Features = None,
    sdk: options.Sdk = None,
    model: options.ModelIfGiven = None,
    scalars: options.Scalars = None,
    as_json: options.Json = False,
) -> None:
    """Show the instructions, cycles and memory that differ between two kernels or schedule files."""
    # Imported here so that --help does not wait for them.
    from rngd_jit.tools import comparing, crates, loading, schedules

    grid, second = (loading.parse_grid(settings or (), spec) for spec in _readers(kernel, other or kernel))
    for name, values in grid.items():
        if len(values) > 2:
            raise UsageError(f"--set {name} has {len(values)} values; diff takes one or two, and sweep more")
    old = {name: values[0] for name, values in grid.items()} | loading.parse_settings(before or (), kernel)
    new = {name: values[-1] for name, values in second.items()}
    new |= loading.parse_settings(after or (), other or kernel)
    if options.is_schedule(kernel):
        options.refuse_for_schedule(kernel, before=before)
    if options.is_schedule(other or kernel):
        options.refuse_for_schedule(other or kernel, after=after)
    files = [spec for spec in (kernel, other or kernel) if options.is_schedule(spec)]
    if len(files) == 2:
        options.refuse_for_schedule(kernel, set=settings, features=features, sdk=sdk, scalar=scalars)
    if files and any(len(values) > 1 for values in grid.values()):
        raise UsageError(f"--set takes one value for each name here, since {files[0]} is a schedule file")
    if other is None and old == new:
        raise UsageError(
            "diff needs a second kernel or a schedule file, or a setting with two values, such as "
            "--set k=64,256"
        )
    sides = (kernel, old), (other or kernel, new)
    # A port to Python may be compared with its Rust, and then the features are for the Rust alone.
    mixed = not files and bool(crates.split(kernel)) != bool(crates.split(other or kernel))
    with warning_once():  # both may be of a crate whose release we do not know
        kernels = [
            schedules.load_schedule(spec)
            if spec in files
            else loading.build(
                loading.find(spec, features=() if mixed and not crates.split(spec) else features or ()),
                values,
                sdk,
            )
            for spec, values in sides
        ]
    chosen = model.value if model else schedules.DEFAULT_MODEL
    result = comparing.diff(kernels[0], kernels[1], model=chosen, scalars=options.parse_scalars(scalars))
    typer.echo(json.dumps(result.as_json(), indent=2) if as_json else str(result))
