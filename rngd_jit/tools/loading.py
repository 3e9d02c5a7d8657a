"""Finds the kernel that `file.py:name`, `file.rs:name` or `package.module:name` names."""

from __future__ import annotations

import ast
import difflib
import hashlib
import importlib
import inspect
import linecache
import re
import sys
import sysconfig
import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, redirect_stdout
from importlib.machinery import SourceFileLoader
from importlib.util import module_from_spec, spec_from_loader
from pathlib import Path
from types import ModuleType

from rngd_jit import dtypes
from rngd_jit.errors import KernelError, Location, ToolError, UsageError, is_ours, located
from rngd_jit.runtime import Kernel
from rngd_jit.sdk.versions import Target, sdk_named
from rngd_jit.tools import crates

_DTYPES = {name: value for name, value in vars(dtypes).items() if isinstance(value, dtypes.DType)}
_LIBRARIES = ("<", *(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")))
_FORM = "file.py:name, file.rs:name or package.module:name"
_VERSIONS = re.compile(r"(\s*v?[0-9]+\.[0-9][\w.+-]*\s*(,|$))+")
_EINSUM = r"[A-Za-z. ]*,[A-Za-z. ]*->[A-Za-z. ]*"


def load_kernel(
    spec: str, settings: Sequence[str] = (), features: Sequence[str] = (), *, sdk: str | None = None
) -> Kernel:
    """The kernel that `spec` names, already traced, so that every static rule has been checked.

    `spec` is `file.py:name` or `package.module:name`, of a kernel or of a function that returns one.
    `settings`, such as `["k=256", "dtype=bf16"]`, are that function's arguments.
    `file.rs:name` is a Rust device function, read with the Cargo `features`; its settings are its generic
    arguments. `sdk` holds either kind to that release, as `@device(sdk=...)` does.
    """
    values = parse_settings(settings, spec)
    return build(find(spec, features=features), values, sdk)


def parse_settings(settings: Sequence[str], spec: str = "") -> dict[str, object]:
    """`NAME=VALUE` texts as arguments. A value is a Python literal, a dtype's name or a bare word."""
    values = {}
    for name, choices in parse_grid(settings, spec, single=True).items():
        if len(choices) > 1:
            raise UsageError(
                f"--set {name} has {len(choices)} values, and only sweep takes more than one. "
                "A tuple needs its brackets, and a number has no commas"
            )
        values[name] = choices[0]
    return values


def parse_grid(settings: Sequence[str], spec: str = "", *, single: bool = False) -> dict[str, list[object]]:
    """`NAME=VALUE,VALUE,...` texts as the values of each name. Those of Rust's generics stay text.

    So do einsums, whose comma parts no values. Only a `single` value called `spec` may lack its arrow.
    """
    if isinstance(settings, str):
        raise UsageError(f"settings are a list of texts: write [{settings!r}]")
    grid: dict[str, list[object]] = {}
    for setting in settings:
        name, equals, text = (part.strip() for part in setting.partition("="))
        if not (name.isidentifier() and equals and text):
            raise UsageError(f"--set takes NAME=VALUE, such as k=256, not {setting!r}")
        if name in grid:
            raise UsageError(f"--set {name} is given twice")
        is_generic = crates.split(spec) and name not in crates.SETTINGS
        is_version = name == "sdk" and _VERSIONS.fullmatch(text)  # as a number, 0.10 would be 0.1
        if is_generic or is_version:
            grid[name] = [*crates.listed_values(text)]
        elif re.fullmatch(f"{_EINSUM}(,{_EINSUM})*", text):
            grid[name] = re.findall(f"(?:^|,)({_EINSUM})", text)
        elif single and name == "spec" and re.fullmatch(r"[\w.> -]*(,[\w.> -]*)+|[\w. ]*->[\w. ]*", text):
            grid[name] = [text]
        else:
            grid[name] = _values(text)
        if not grid[name]:
            raise UsageError(
                f"the setting {setting}: a value is a Python literal (256, 0.5, True, (2, 4), 'some text'), "
                "a dtype (i8, bf16) or a single word"
            )
    return grid


def _values(text: str) -> list[object]:
    """Empty, if they cannot be read."""
    try:
        listed = ast.parse(f"[{text}]", mode="eval").body
        return [_value(node) for node in listed.elts] if isinstance(listed, ast.List) else []
    except (SyntaxError, ValueError, TypeError):
        return []


def _value(node: ast.expr) -> object:
    match node:
        case ast.Name(id=word):
            # As text, `false` would be true.
            return {**_DTYPES, "true": True, "false": False}.get(word, word)
        case ast.BinOp() if re.fullmatch(r"[^\W\d]\w*(-\w+)+", word := ast.unparse(node).replace(" ", "")):
            return word
        case ast.Tuple(elts=items):
            return tuple(map(_value, items))
        case ast.List(elts=items):
            return list(map(_value, items))
    return ast.literal_eval(node)


def _split(spec: str) -> tuple[str, str]:
    source, _, name = spec.rpartition(":")
    return (source, name) if source and name.isidentifier() else (spec.removesuffix(":"), "")


def text_of(spec: str) -> bytes | None:
    """The file that `spec` names; None if it names a module, or Rust, which is read with its crate."""
    if crates.split(spec):
        return None
    if spec.lower().endswith(".json"):
        raise UsageError(f"only profile and diff take a schedule file. A kernel is named as {_FORM}")
    source = _split(spec)[0]
    if not source.endswith(".py") and all(part.isidentifier() for part in source.split(".")):
        return None
    path = Path(source).expanduser()
    if path.is_dir():
        raise UsageError(f"{path} is a folder; name a file in it, such as src/lib.rs or kernel.py:name")
    if not path.is_file():
        raise UsageError(f"there is no file {source!r}. A kernel is named as {_FORM}")
    if path.suffix != ".py":
        raise UsageError(f"{path} is not a Python or Rust file. A kernel is named as {_FORM}")
    try:
        return path.read_bytes()
    except OSError as error:
        raise ToolError(f"cannot read {path}: {error.strerror}") from None


def find(
    spec: str, text: bytes | None = None, folder: Path | None = None, features: Sequence[str] = ()
) -> Callable[..., object]:
    """The kernel, or the function that makes one, that `spec` names.

    Another process is given `text_of(spec)`, and the `folder` that `spec` is relative to.
    """
    if rust := crates.split(spec):
        path, name = rust
        return crates.Maker(folder / path if folder and folder != Path.cwd() else path, name, features)
    if features:
        raise UsageError(f"--features is for a Rust kernel, and {spec} is Python; --set passes it arguments")
    source, name = _split(spec)
    text, folder = text_of(spec) if text is None else text, folder or Path.cwd()
    with users_code():
        module = (
            _import(source, folder) if text is None else _execute(Path(source).expanduser(), text, folder)
        )
        found = getattr(module, name, None)
    if callable(found):
        return found  # type: ignore[no-any-return]
    names = _candidates(module)
    if not name:
        problem = f"name a kernel, as in {source}:{names[0] if names else 'name'}"
    elif hasattr(module, name):
        problem = f"{spec} is of type {type(found).__name__}, not a kernel or a function that returns one"
    else:
        problem = f"{source} has no {name!r}{_did_you_mean(name, names)}"
    listed = f"Its kernels and functions are: {', '.join(names)}" if names else "It defines no kernels"
    raise UsageError(f"{problem}. {listed}")


def check_names(maker: Callable[..., object], names: Sequence[str]) -> None:
    """Refuses settings that `maker` does not take, and the lack of any that it needs."""
    if isinstance(maker, crates.Maker):
        maker.check_names(names)
        return
    title = getattr(maker, "__name__", repr(maker))
    names = [name for name in names if name != "sdk" or _takes_sdk(maker)]
    if isinstance(maker, Kernel):
        if names:
            raise UsageError(f"{title} is a kernel; --set is for a function that returns one")
        return
    try:
        signature = inspect.signature(maker)
        signature.bind_partial(**dict.fromkeys(names))
    except ValueError:
        raise UsageError(f"{title} is not a function that returns a kernel") from None
    except TypeError:
        known = list(signature.parameters)
        name = next((name for name in names if name not in known), names[0])
        takes = ", ".join(known) or "no arguments"
        raise UsageError(
            f"{title} has no setting {name!r}{_did_you_mean(name, known)}. It takes {takes}"
        ) from None
    if missing := [
        f"--set {name}=VALUE"
        for name, p in signature.parameters.items()
        if name not in names and p.default is p.empty and p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)
    ]:
        raise UsageError(f"{title} needs {' '.join(missing)}")


def _takes_sdk(maker: Callable[..., object]) -> bool:
    try:
        return not isinstance(maker, Kernel) and "sdk" in inspect.signature(maker).parameters
    except ValueError:
        return False


def target_named(sdk: object) -> Target:
    with located(Location("--sdk", 0)):  # a newer release is warned of, and no line of source named it
        return Target(sdk_named(sdk), is_strict=True)


def build(maker: Callable[..., object], values: Mapping[str, object], sdk: object = None) -> Kernel:
    """The traced kernel that `maker` is, or that it returns for these arguments.

    It is held to the release of the setting `sdk`, or else to `sdk`. A function with a parameter of that
    name is given it.
    """
    values, is_rust = dict(values), isinstance(maker, crates.Maker)
    if is_rust or sdk is not None or not _takes_sdk(maker):
        sdk = values.pop("sdk", sdk)
    target = None if sdk is None else target_named(sdk)
    if target and _takes_sdk(maker):
        values.setdefault("sdk", str(target.sdk))
    if not is_rust:  # the reader checks its own
        check_names(maker, list(values))
    with users_code():
        kernel = maker if isinstance(maker, Kernel) else maker(**values)
        if not isinstance(kernel, Kernel):
            raise ToolError(
                f"{getattr(maker, '__name__', maker)} returned {type(kernel).__name__}, not a kernel. "
                "It should return a function marked with @device(chip=1)"
            )
        kernel = kernel._held_to(target) if target else kernel
        kernel.trace()
    return kernel


@contextmanager
def users_code() -> Iterator[None]:
    """Reports any exception as a `KernelError` at the user's line, and keeps prints out of our results."""
    try:
        with redirect_stdout(sys.stderr):
            yield
    except KernelError as error:
        if is_ours(error.location.file) and not isinstance(error, ToolError):
            raise ToolError(
                error.message
            ) from None  # a factory blames its caller, and the user wrote no line
        raise
    except SyntaxError as error:
        location = Location(error.filename or "<source>", error.lineno or 1)
        raise KernelError(f"{type(error).__name__}: {error.msg}", location) from error
    except (Exception, SystemExit) as error:
        lines = [Location(f.f_code.co_filename, line) for f, line in traceback.walk_tb(error.__traceback__)]
        foreign = [line for line in lines if not is_ours(line.file) and not line.file.startswith("<")]
        own = [line for line in foreign if not line.file.startswith(_LIBRARIES)]
        installed = [line for line in foreign if not line.file.endswith("contextlib.py")]
        if not (blamed := own or installed):
            raise
        raise KernelError(f"{type(error).__name__}: {error}".removesuffix(": "), blamed[-1]) from error


def _import(source: str, folder: Path) -> ModuleType:
    _search(folder)
    try:
        return importlib.import_module(source)
    except ModuleNotFoundError as error:
        if not f"{source}.".startswith(f"{error.name}."):
            raise
        raise UsageError(f"there is no module {source!r}. A kernel is named as {_FORM}") from None


def _execute(path: Path, text: bytes, folder: Path) -> ModuleType:
    whole = (folder / path).resolve()
    # A name of its own, so that two files called kernel.py, or one called numpy.py, displace nothing.
    name = f"_rngd_jit_file_{hashlib.sha256(bytes(whole)).hexdigest()[:16]}"
    loader = SourceFileLoader(name, str(path))
    spec = spec_from_loader(name, loader)
    assert spec is not None
    module = sys.modules[name] = module_from_spec(spec)
    _search(whole.parent)
    linecache.checkcache(str(path))
    # From the source, because cached bytecode misses an edit made within the same second.
    try:
        code = loader.source_to_code(text, str(path))
    except SyntaxError as error:
        error.filename = error.filename or str(path)  # a NUL byte, as in UTF-16, is reported without it
        raise
    exec(code, vars(module))
    return module


def _search(folder: Path) -> None:
    """Lets the user's code import its neighbours."""
    if str(folder) not in sys.path:
        sys.path.append(str(folder))


def _candidates(module: ModuleType) -> list[str]:
    public = {name: value for name, value in vars(module).items() if not name.startswith("_")}
    kernels = [name for name, value in public.items() if isinstance(value, Kernel)]
    return kernels + [
        name
        for name, value in public.items()
        if inspect.isfunction(value) and value.__module__ == module.__name__
    ]


def _did_you_mean(name: str, names: Sequence[str]) -> str:
    by_case = {known.lower(): known for known in names}
    close = difflib.get_close_matches(name.lower(), by_case, 1)
    return f" (did you mean {by_case[close[0]]!r}?)" if close else ""
