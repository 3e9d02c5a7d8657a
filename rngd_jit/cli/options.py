"""Options that mean the same in every command."""

from __future__ import annotations

import enum
from typing import Annotated

import typer


class ModelName(enum.StrEnum):
    silicon = enum.auto()
    compiler = enum.auto()


Model = Annotated[ModelName, typer.Option(help="Predict the card, or the vendor compiler's schedule.")]
Json = Annotated[bool, typer.Option("--json", help="Print JSON instead of a table.")]
Threads = Annotated[int | None, typer.Option(min=1, help="Threads to emulate on.", show_default="all cores")]
KernelSpec = Annotated[
    str,
    typer.Argument(
        metavar="KERNEL",
        help="file.py:name, file.rs:name or package.module:name, of a kernel or a function that returns one.",
    ),
]
Features = Annotated[
    list[str] | None, typer.Option(metavar="NAME,...", help="Cargo features to turn on, for Rust kernels.")
]
Settings = Annotated[
    list[str] | None,
    typer.Option(
        "--set", metavar="NAME=VALUE", help="An argument of that function: a Python literal or a dtype."
    ),
]
