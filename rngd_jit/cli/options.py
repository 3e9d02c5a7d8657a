"""Options that mean the same in every command."""

from __future__ import annotations

import enum
from typing import TYPE_CHECKING, Annotated

import typer

from rngd_jit.errors import ArgumentError, UsageError

if TYPE_CHECKING:
    from rngd_jit.runtime import Kernel

_TRUTHS = {"true": True, "false": False}


class ModelName(enum.StrEnum):
    silicon = enum.auto()
    compiler = enum.auto()


Model = Annotated[ModelName, typer.Option(help="Predict the card, or the vendor compiler's schedule.")]
ModelIfGiven = Annotated[
    ModelName | None,
    typer.Option(
        help="Predict the card, or the vendor compiler's schedule.",
        show_default="silicon; with a schedule file, compiler",
    ),
]
Json = Annotated[bool, typer.Option("--json", help="Print JSON instead of a table.")]
Threads = Annotated[int | None, typer.Option(min=1, help="Threads to emulate on.", show_default="all cores")]
KernelSpec = Annotated[
    str,
    typer.Argument(
        metavar="KERNEL",
        help="file.py:name, file.rs:name or package.module:name, of a kernel or a function that returns one.",
    ),
]
KernelOrSchedule = Annotated[
    str,
    typer.Argument(
        metavar="KERNEL",
        help="file.py:name, file.rs:name or package.module:name, of a kernel or a function that returns one; "
        "or FILE.json, a schedule from the vendor's compiler.",
    ),
]
Scalars = Annotated[
    list[str] | None,
    typer.Option("--scalar", metavar="NAME=NUMBER", help="The value of an HbmScalar parameter."),
]
Features = Annotated[
    list[str] | None, typer.Option(metavar="NAME,...", help="Cargo features to turn on, for Rust kernels.")
]
Sdk = Annotated[
    str | None,
    typer.Option(
        metavar="VERSION",
        help="Hold the kernel to this release of furiosa-opt, such as 0.9.",
        show_default="its own, or its crate's",
    ),
]
Settings = Annotated[
    list[str] | None,
    typer.Option(
        "--set",
        metavar="NAME=VALUE",
        help="An argument of that function: a Python literal or a dtype. For a generic Rust one, Rust text.",
    ),
]


def is_schedule(spec: str) -> bool:
    return spec.lower().endswith(".json")


def refuse_for_schedule(spec: str, **given: object) -> None:
    """Refuses any of these options that was given, since it would have no effect."""
    for name, value in given.items():
        if value:
            raise UsageError(f"--{name} is for a kernel, and {spec} is a schedule file")


def parse_scalars(given: list[str] | None) -> dict[str, int]:
    values = {}
    for text in given or ():
        name, _, number = text.partition("=")
        if name in values:
            raise UsageError(f"--scalar {name} is given twice")
        try:
            values[name] = _TRUTHS[number.lower()] if number.lower() in _TRUTHS else int(number)
        except ValueError:
            raise UsageError(
                f"--scalar takes NAME=NUMBER, such as live=3, or for a bool true or false, not {text!r}"
            ) from None
    return values


def scalars(given: list[str] | None, kernel: Kernel) -> dict[str, int]:
    values, compiled = parse_scalars(given), kernel._compiled
    try:
        return dict(compiled.scalars(values))
    except ArgumentError as error:
        raise UsageError(error.message) from None
