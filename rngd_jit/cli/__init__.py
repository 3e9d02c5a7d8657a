"""The `rngd-jit` program. Exit status: 0 done, 1 a kernel or its data was refused, 2 wrong usage."""

from __future__ import annotations

import sys
from typing import Annotated

import typer

from rngd_jit.cli import streams
from rngd_jit.cli.bench import bench
from rngd_jit.cli.conformance import conformance
from rngd_jit.cli.diff import diff
from rngd_jit.cli.export import export
from rngd_jit.cli.inspect import disasm, graph, profile
from rngd_jit.cli.plan import plan
from rngd_jit.cli.run import check, run
from rngd_jit.cli.sweep import sweep
from rngd_jit.cli.validate import validate
from rngd_jit.errors import KernelError, UsageError

# Plain help, because importing rich would delay it.
app = typer.Typer(
    add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None
)
app.command(short_help="Run a benchmark suite; by default, INT8 contractions beside a card.")(bench)
app.command(short_help="Run a kernel on files or random inputs.")(run)
app.command(short_help="Check every rule, and look for undefined outputs.")(check)
app.command(short_help="List a kernel's instructions, addresses and loop nests.")(disasm)
app.command(short_help="Print a kernel's dependency graph as DOT.")(graph)
app.command(short_help="Show where a kernel's or a schedule file's cycles go.")(profile)
app.command(short_help="Compare kernels, settings or the vendor's schedule files.")(diff)
app.command(short_help="Rank a kernel's settings by their cycles or MAC/ns.")(sweep)
app.command(short_help="List the best plans for a contraction, with their cycles and limits.")(plan)
app.command(short_help="Write a kernel as a Cargo crate for the vendor's SDK.")(export)
app.command(short_help="Compare both timing models with published figures.")(validate)
app.command(short_help="Count the vendor's Rust examples that run here.")(conformance)


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        typer.echo(f"rngd-jit {version('rngd-jit')}")
        raise typer.Exit


@app.callback()
def _program(
    version: Annotated[
        bool, typer.Option("--version", help="Show the version.", callback=_show_version, is_eager=True)
    ] = False,
) -> None:
    """An emulator of FuriosaAI's RNGD accelerator: exact values and modelled cycles, with no card."""


def main() -> None:
    try:
        with streams.results():
            app(prog_name="rngd-jit")
    except KernelError as refusal:
        typer.echo(str(refusal), err=True)
        sys.exit(2 if isinstance(refusal, UsageError) else 1)
