"""`rngd-jit run` and `rngd-jit check`."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from rngd_jit import files
from rngd_jit.cli import options
from rngd_jit.errors import MappingError, ToolError, UsageError

_FILES = "[NAME=]FILE[:KEY]"
Inputs = Annotated[
    list[str] | None,
    typer.Option("--input", "-i", metavar=_FILES, help="Inputs, in a .npy, .npz or .safetensors file."),
]
Seed = Annotated[int | None, typer.Option(min=0, help="Draw the inputs that no file gives from this seed.")]
Output = Annotated[Path | None, typer.Option("--output", "-o", metavar="FILE", help="Write the outputs.")]
SavedInputs = Annotated[Path | None, typer.Option(metavar="FILE", help="Write the inputs, random ones too.")]
Expect = Annotated[list[str] | None, typer.Option(metavar=_FILES, help="Fail unless the outputs are these.")]
Rtol = Annotated[float, typer.Option(min=0, help="The error that --expect allows, as a share of the value.")]
Atol = Annotated[float, typer.Option(min=0, help="The error that --expect allows on top of that.")]
Draw = Annotated[
    Path | None,
    typer.Option(metavar="FILE", help="If mappings are refused, draw them to an .svg or .png file."),
]
Strict = Annotated[bool, typer.Option("--strict", help="Refuse a kernel that is legal but doubtful.")]


def run(
    kernel: options.KernelSpec,
    settings: options.Settings = None,
    features: options.Features = None,
    sdk: options.Sdk = None,
    inputs: Inputs = None,
    scalars: options.Scalars = None,
    seed: Seed = None,
    output: Output = None,
    save_inputs: SavedInputs = None,
    expect: Expect = None,
    rtol: Rtol = 0,
    atol: Atol = 0,
    model: options.Model = options.ModelName.silicon,
    threads: options.Threads = None,
    as_json: options.Json = False,
) -> None:
    """Run a kernel on arrays from files, or on random ones, and write or compare its outputs."""
    # Imported here so that --help does not wait for them.
    from rngd_jit.tools import checking, loading, running, tensor_files

    if (rtol or atol) and not expect:
        raise UsageError("--rtol and --atol are the tolerance of --expect, which is not given")
    loaded = loading.load_kernel(kernel, settings or (), features or (), sdk=sdk)
    if output:
        tensor_files.check_writable(output, list(running.output_views(loaded)))
    if save_inputs:
        tensor_files.check_writable(save_inputs, [each.name for each in loaded.trace().trace.parameters])
    launch = partial(
        running.run,
        loaded,
        inputs or (),
        scalars=options.scalars(scalars, loaded),
        seed=seed,
        expect=expect or (),
        rtol=rtol,
        atol=atol,
        model=model.value,
        threads=threads,
    )
    result, doubts = checking.checked(launch, strict=False)
    show_warnings(doubts)
    wanted = ((output, result.outputs), (save_inputs, result.inputs))
    files.write_together([tensor_files.encode(path, arrays) for path, arrays in wanted if path])
    typer.echo(json.dumps(result.as_json(), indent=2) if as_json else str(result))
    if not result.matches:
        raise ToolError(result.mismatches())


def check(
    kernel: options.KernelSpec,
    settings: options.Settings = None,
    features: options.Features = None,
    sdk: options.Sdk = None,
    inputs: Inputs = None,
    scalars: options.Scalars = None,
    seed: Seed = None,
    strict: Strict = False,
    draw: Draw = None,
    model: options.Model = options.ModelName.silicon,
    threads: options.Threads = None,
    as_json: options.Json = False,
) -> None:
    """Check every static rule, and then run in check mode to look for undefined values in the outputs.

    A Rust file with no name, such as src/lib.rs, checks every device function in its crate.
    """
    from rngd_jit.cli.progress import Tally
    from rngd_jit.tools import checking, crates, loading, running

    def launch(spec: str) -> running.Result:
        loaded = loading.load_kernel(spec, settings or (), features or (), sdk=sdk)
        return running.run(
            loaded,
            inputs or (),
            scalars=options.scalars(scalars, loaded),
            seed=seed,
            model=model.value,
            threads=threads,
            check=True,
        )

    rust = crates.split(kernel)
    if not rust or rust[1] or not (names := crates.functions(rust[0], features or ())):
        with _drawing(draw):
            result, doubts = checking.checked(partial(launch, kernel), strict)
        show_warnings(doubts)
        typer.echo(json.dumps(result.as_json() | {"warnings": doubts}, indent=2) if as_json else str(result))
        return

    if inputs or settings or scalars or draw:
        raise UsageError(
            f"--draw, --input, --scalar and --set are for one kernel: name it, as in "
            f"{rust[0]}:{next(iter(names))}"
        )
    if sdk is not None:  # a wrong one is no fault of each function's
        with checking.doubts():
            loading.target_named(sdk)
    verdicts = []
    with Tally(len(names)) as tally:
        for name, generics in names.items():
            verdicts.append(
                checking.Verdict.of_generic(name, generics)
                if generics
                else checking.Verdict.of(name, partial(launch, f"{rust[0]}:{name}"), strict)
            )
            tally.finish(name)
    show_warnings(dict.fromkeys(doubt for verdict in verdicts for doubt in verdict.warnings))
    document = json.dumps(checking.as_json(verdicts, model.value), indent=2)
    typer.echo(document if as_json else checking.as_text(verdicts, model.value))
    if errors := [f"{verdict.name}: {verdict.error}" for verdict in verdicts if verdict.error]:
        raise ToolError("\n".join(errors))


@contextmanager
def _drawing(path: Path | None) -> Iterator[None]:
    if path:
        files.check_target(path, (".svg", ".png"))
    try:
        yield
    except MappingError as error:
        if path and error._pictured:
            error.draw(path)
        raise


def show_warnings(doubts: Iterable[str]) -> None:
    for doubt in doubts:
        typer.echo(f"warning: {doubt}", err=True)
