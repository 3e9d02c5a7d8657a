"""Reads kernels written in Rust for the vendor's SDK, by calling the language. It needs the extra `rust`."""

from __future__ import annotations

import importlib.util
import os
from collections.abc import Collection, Iterable, Mapping
from typing import TYPE_CHECKING, Any

from rngd_jit.errors import ToolError, UsageError

if TYPE_CHECKING:
    from rngd_jit.runtime import Kernel

__all__ = ["device_functions", "feature_names", "load_rust"]


def load_rust(
    path: str | os.PathLike[str],
    name: str,
    features: Iterable[str] = (),
    *,
    sdk: str | None = None,
    generics: Mapping[str, object] | None = None,
) -> Kernel:
    """The `#[device]` function `name` of the crate that holds a `.rs` file. No code from the crate runs.

    `name` is plain or has its module path. `features` are Cargo's, beside the default ones. As with
    `@device`, the body is read and checked when the kernel is first traced. `sdk`, such as `"0.9"`,
    holds it to that release of `furiosa-opt`, in place of the one in the crate's Cargo files.

    `generics` has a value for each generic parameter: Rust text that is read in the function's module, such
    as `{"N": "4", "E": "m![A, B]"}`, or a number, a dtype, an axis or a mapping.
    """
    _require_parser()
    from rngd_jit.rust import kernels

    return kernels.load(path, name, feature_names(features), sdk, {} if generics is None else generics)


def device_functions(path: str | os.PathLike[str], features: Iterable[str] = ()) -> list[str]:
    """The module path of every `#[device]` function in the crate that holds a `.rs` file."""
    return list(generics_by_function(path, features))


def generics_by_function(path: str | os.PathLike[str], features: Iterable[str]) -> dict[str, list[str]]:
    """The names of each device function's generic parameters."""
    _require_parser()
    from rngd_jit.rust import kernels

    return kernels.device_functions(path, feature_names(features))


def check_generics(
    path: str | os.PathLike[str], name: str, features: Iterable[str], names: Collection[str]
) -> None:
    """Refuses these names, unless they are those of the function's generic parameters."""
    _require_parser()
    from rngd_jit.rust import generics, kernels

    generics.check_names(kernels.find(path, name, feature_names(features))[1].item, names)


def feature_names(features: Any) -> tuple[str, ...]:
    """The names in a text or in several. As for Cargo, commas or spaces part them."""
    is_several = isinstance(features, Iterable) and not isinstance(features, str)
    texts = [*features] if is_several else [features]
    if not all(isinstance(text, str) for text in texts):
        raise UsageError(f"features are names, such as wide or (wide, fast), not {features!r}")
    return tuple(name for text in texts for name in text.replace(",", " ").split())


def _require_parser() -> None:
    if not all(map(importlib.util.find_spec, ("tomli", "tree_sitter", "tree_sitter_rust"))):
        raise ToolError("reading Rust needs tree-sitter and tomli: pip install 'rngd-jit[rust]'")
