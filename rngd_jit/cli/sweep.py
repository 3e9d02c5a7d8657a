"""`rngd-jit sweep`."""

from __future__ import annotations

import enum
import json
import logging
import math
import signal
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, NoReturn

import typer

from rngd_jit.cli import options
from rngd_jit.errors import ToolError


class Order(enum.StrEnum):
    cycles = enum.auto()
    mac_per_ns = enum.auto()
    dm = enum.auto()


Grid = Annotated[
    list[str], typer.Option("--set", metavar="NAME=VALUE,...", help="The values to try for one argument.")
]
By = Annotated[Order | None, typer.Option(help="What to rank by.", show_default="MAC/ns, or else cycles")]
Csv = Annotated[Path | None, typer.Option(metavar="FILE", help="Write the rows as CSV.")]
Plot = Annotated[Path | None, typer.Option(metavar="FILE", help="Draw the ranking, as .png or .svg.")]
Jobs = Annotated[int | None, typer.Option(min=1, help="Processes to use.", show_default="all cores")]
Scheduler = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="Run on this Dask scheduler's workers.")
]


class _Terminated(BaseException):
    """Not a `SystemExit`, which a kernel's file may raise and a point would report."""


@contextmanager
def _stoppable() -> Iterator[None]:
    """Lets SIGTERM unwind, so that the workers are ended at once and a terminal gets its cursor back."""

    def stop(*_: object) -> NoReturn:
        raise _Terminated

    before = signal.signal(signal.SIGTERM, stop)
    try:
        yield
    except _Terminated:
        raise typer.Exit(128 + signal.SIGTERM) from None
    finally:
        signal.signal(signal.SIGTERM, before)


def sweep(
    kernel: options.KernelSpec,
    settings: Grid,
    features: options.Features = None,
    sdk: options.Sdk = None,
    by: By = None,
    csv: Csv = None,
    plot: Plot = None,
    jobs: Jobs = None,
    scheduler: Scheduler = None,
    model: options.Model = options.ModelName.silicon,
    scalars: options.Scalars = None,
    as_json: options.Json = False,
) -> None:
    """Estimate a kernel at every combination of the --set lists, and rank them. No data is needed."""
    # Imported here so that --help does not wait for them.
    from rngd_jit import files
    from rngd_jit.cli.progress import Tally
    from rngd_jit.reports import sweep as sweep_report
    from rngd_jit.tools import loading, sweeping

    grid, numbers = loading.parse_grid(settings, kernel), options.parse_scalars(scalars)
    if csv:
        files.check_target(csv)
    if plot:
        sweep_report.check_plot(plot)
    # Dask would log tracebacks of a lost scheduler ahead of our one message.
    logging.getLogger("distributed.client").disabled = True
    with _stoppable(), Tally(math.prod(map(len, grid.values()))) as tally:
        result = sweeping.sweep(
            kernel,
            grid,
            model=model.value,
            scalars=numbers,
            by=by.value if by else None,
            jobs=jobs,
            scheduler=scheduler,
            features=features or (),
            sdk=sdk,
            on_point=lambda point: tally.finish(point.label() + ("" if point.figures else ": refused")),
        )
    typer.echo(json.dumps(result.as_json(), indent=2) if as_json else str(result))
    if not result.points[0].figures:
        raise ToolError("every point was refused")
    result.save(csv=csv, plot=plot)
