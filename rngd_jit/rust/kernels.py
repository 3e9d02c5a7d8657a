"""Turns a device function into a `Kernel`."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from rngd_jit.chip import Topology
from rngd_jit.errors import KernelError, Location, UsageError, located
from rngd_jit.language import Context
from rngd_jit.runtime import Kernel
from rngd_jit.runtime.compiled import Definition
from rngd_jit.rust import generics
from rngd_jit.rust.choices import settled
from rngd_jit.rust.counters import RoundsDiffer
from rngd_jit.rust.crate import Crate, DeviceFunction, crate_of
from rngd_jit.rust.expressions import Evaluator
from rngd_jit.rust.parameters import read_parameters, result_of
from rngd_jit.rust.pinned import pinned_sdk
from rngd_jit.rust.releases import hold
from rngd_jit.rust.syntax import MAX_NESTING, LimitError, PanicError, split
from rngd_jit.rust.values import (
    CONTEXT,
    Function,
)
from rngd_jit.rust.variables import Env
from rngd_jit.sdk.versions import V0_6, Target, nearest, sdk_named, until


@contextlib.contextmanager
def _bounded(location: Location) -> Iterator[None]:
    try:
        with located(location):
            yield
    except RecursionError:
        raise LimitError(f"the source nests too deeply; the limit is {MAX_NESTING}", location) from None


def _crate(path: object, features: Sequence[str]) -> Crate:
    if not isinstance(path, str | os.PathLike):
        raise UsageError(f"expected the path of a .rs file, not {path!r}")
    file = Path(os.path.abspath(path))
    with _bounded(Location(str(file), 1)):
        return crate_of(file, features)


def device_functions(path: str | os.PathLike[str], features: Sequence[str]) -> dict[str, list[str]]:
    """The module path of every device function in the crate that a file belongs to, and its generics."""
    crate = _crate(path, features)
    if crate.gaps:  # the list might be short
        raise crate.gaps[0]
    return {name: generics.names_of(function.item) for name, function in crate.devices.items()}


def find(path: str | os.PathLike[str], name: str, features: Sequence[str]) -> tuple[Crate, DeviceFunction]:
    if not isinstance(name, str):
        raise UsageError(f"expected the name of a device function, not {name!r}")
    crate = _crate(path, features)
    return crate, _choose(crate, os.path.realpath(path), name)


def load(
    path: str | os.PathLike[str], name: str, features: Sequence[str], sdk: str | None, given: object
) -> Kernel:
    """`given` has the generic arguments."""
    crate, function = find(path, name, features)
    with _bounded(function.item.node["name"].location):
        return _kernel(crate, function, _target(crate, sdk), given)


def _target(crate: Crate, sdk: str | None) -> Target | None:
    if sdk is not None:
        return Target(sdk_named(sdk), is_strict=True)
    pinned = pinned_sdk(crate.package)
    return Target(nearest(*pinned), is_strict=False) if pinned else None


def _choose(crate: Crate, file: str, name: str) -> DeviceFunction:
    """A plain name means the function in the file that was named, if there is one."""
    wanted = name.removeprefix("crate::")
    found = [each for each in crate.devices if f"::{each}".endswith(f"::{wanted}")]
    local = [each for each in found if os.path.realpath(crate.devices[each].item.node.location.file) == file]
    exact = [wanted] if wanted in found else []
    found = exact if exact and ("::" in name or wanted in local) else local or exact or found
    if len(found) == 1:
        return crate.devices[found[0]]
    if found:
        raise UsageError(f"{name!r} could be any of {', '.join(found)}; give the module path")
    if gate := crate.gate(wanted.split("::")):
        raise UsageError(gate)
    if crate.gaps:
        raise crate.gaps[0]
    listed = ", ".join(crate.devices) or "none. A kernel has the attribute `#[device(chip = 1)]`"
    raise UsageError(f"the crate of {file} has no device function {name!r}; it has: {listed}")


def _kernel(crate: Crate, function: DeviceFunction, target: Target | None, given: object) -> Kernel:
    item, reader = function.item, Evaluator()
    node, env = item.node, Env.of(item.scope)
    node.check_syntax()
    instance = Function(item, item.scope, generics.arguments(reader, item, given))
    scope = reader.instantiate(node, item.scope, instance.given, node)[0]
    options = {}
    for run in split(function.options):
        if len(run) < 3 or run[0].text not in ("chip", "pe") or run[1].text != "=":
            raise node.unsupported(f"the option `{' '.join(token.text for token in run)}` of `#[device]`")
        options[run[0].text] = reader.count(reader.parsed(run[2:], "expr", node), item.scope)
    declared = reader.bodies.kept(node["parameters"], item.scope)
    if not declared or reader.type(declared[0].get("type"), item.scope) != CONTEXT:
        raise node.error("a device function's first parameter is its `&mut Context` or `&mut Device`")
    signature, arguments_of = read_parameters(reader, item, declared[1:], scope)
    location = node["name"].location

    def body(ctx: Context, tensors: list[Any]) -> object:
        with _bounded(location):
            _check_assertions(crate)
            if instance.given:
                hold("a device function cannot be generic; that needs SDK 0.7", until(V0_6), node["name"])
            values = [ctx, *arguments_of(tensors)]
            try:
                return result_of(settled(Evaluator().invoke(instance, values, env, None, node), node))
            except RoundsDiffer as error:  # no loop can be read a round at a time to cure it
                raise error.refusal() from None

    topology = Topology(options.get("chip", 1), options.get("pe", 8))
    return Kernel._of(Definition(signature, location, body, may_unroll=True), topology, target)


def _check_assertions(crate: Crate) -> None:
    """Those that the crate makes as it compiles. One that cannot be read is taken to be about the host."""
    reader = Evaluator()
    for item in crate.assertions:
        try:
            reader.standalone(item.node.get("value") or item.node, item.scope, None)
        except (PanicError, LimitError):
            raise
        except KernelError:
            continue
