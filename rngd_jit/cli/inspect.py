"""`rngd-jit disasm`, `graph` and `profile`."""

from __future__ import annotations

import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from rngd_jit.cli import options, streams
from rngd_jit.errors import UsageError

if TYPE_CHECKING:
    from rngd_jit.runtime import Kernel

_PICTURES = (".png", ".svg")

Output = Annotated[Path | None, typer.Option("--output", "-o", metavar="FILE", help="Write to a file.")]
LineInfo = Annotated[bool, typer.Option("--lineinfo", help="Show the source above its instructions.")]
Wrap = Annotated[
    bool | None,
    typer.Option("--wrap/--no-wrap", help="Fold lines to 100 columns.", show_default="on a terminal"),
]
Full = Annotated[bool, typer.Option("--all", help="Show every row of a long table.")]
Trace = Annotated[Path | None, typer.Option(metavar="FILE", help="Write a Chrome trace, for Perfetto.")]
Schedule = Annotated[Path | None, typer.Option(metavar="FILE", help="Write the vendor's schedule JSON.")]
Plot = Annotated[Path | None, typer.Option(metavar="FILE", help="Draw the run, as .png or .svg.")]


def _load(spec: str, settings: list[str] | None, features: list[str] | None, sdk: str | None) -> Kernel:
    # The tools are imported late throughout, so that --help does not wait for them.
    from rngd_jit.tools.loading import load_kernel

    return load_kernel(spec, settings or [], features or [], sdk=sdk)


def _json(document: dict[str, Any]) -> str:
    return json.dumps(document, indent=2)


def _emit(text: str, output: Path | None) -> None:
    from rngd_jit.files import write_together

    if output:
        write_together([(output, f"{text}\n".encode())])
    else:
        typer.echo(text)


def disasm(
    kernel: options.KernelSpec,
    settings: options.Settings = None,
    features: options.Features = None,
    sdk: options.Sdk = None,
    lineinfo: LineInfo = False,
    wrap: Wrap = None,
    output: Output = None,
    as_json: options.Json = False,
) -> None:
    """List a kernel's instructions, one to a line, with their engines, addresses and loop nests."""
    from rngd_jit.reports import disassembly

    loaded = _load(kernel, settings, features, sdk)
    fold = not output and sys.stdout.isatty() if wrap is None else wrap
    _emit(
        _json(disassembly.as_json(loaded)) if as_json else disassembly.disasm(loaded, lineinfo, fold), output
    )


def graph(
    kernel: options.KernelSpec,
    settings: options.Settings = None,
    features: options.Features = None,
    sdk: options.Sdk = None,
    model: options.Model = options.ModelName.silicon,
    scalars: options.Scalars = None,
    output: Output = None,
    as_json: options.Json = False,
) -> None:
    """Print a kernel's dependency graph as DOT, with the critical path in red. Pipe it to `dot -Tsvg`."""
    from rngd_jit.reports import dot

    loaded = _load(kernel, settings, features, sdk)
    asked = loaded, model.value, options.scalars(scalars, loaded)
    streams.spell_missing_characters("xmlcharrefreplace")  # which Graphviz reads
    _emit(_json(dot.as_json(*asked)) if as_json else dot.graph(*asked), output)


def profile(
    kernel: options.KernelOrSchedule,
    settings: options.Settings = None,
    features: options.Features = None,
    sdk: options.Sdk = None,
    model: options.ModelIfGiven = None,
    scalars: options.Scalars = None,
    full: Full = False,
    trace: Trace = None,
    schedule: Schedule = None,
    plot: Plot = None,
    as_json: options.Json = False,
) -> None:
    """Show where a kernel's cycles go, and what would lift each limit. Nothing runs, so no data is needed."""
    from rngd_jit.files import write_together
    from rngd_jit.tools import profiling, schedules

    if plot and plot.suffix.lower() not in _PICTURES:
        raise UsageError(f"--plot draws PNG or SVG: end the name {plot.name!r} with {' or '.join(_PICTURES)}")
    result: profiling.Profile | profiling.ScheduleProfile
    files = []
    if options.is_schedule(kernel):
        options.refuse_for_schedule(
            kernel, set=settings, features=features, sdk=sdk, scalar=scalars, schedule=schedule
        )
        timing = schedules.load_schedule(kernel)
        if trace and trace.exists() and trace.samefile(Path(kernel).expanduser()):
            raise UsageError(f"{trace} is the schedule that is being read: name another file for --trace")
        result = profiling.profile(timing, model.value if model else schedules.DEFAULT_MODEL)
    else:
        loaded = _load(kernel, settings, features, sdk)
        result = profiling.Profile(
            loaded, (model or options.ModelName.silicon).value, options.scalars(scalars, loaded)
        )
        if schedule:
            files.append((schedule, f"{_json(result.schedule())}\n".encode()))
    if trace:
        files.append((trace, f"{_json(result.chrome_trace())}\n".encode()))
    if plot:
        files.append((plot, result.plot().encoded(plot.suffix.lower()[1:])))
    text = _json(result.as_json()) if as_json else result.report(full)
    write_together(files)
    typer.echo(text)
