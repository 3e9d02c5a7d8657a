"""What a release promises: its names, their parameters, and the command line's flags.

`python -m tests.released.surface > tests/released/COMMIT.txt` records a release, a promise to a line.
"""

import enum
import importlib
import inspect

import typer.main

from rngd_jit.cli import app

PACKAGES = (
    "rngd_jit",
    "rngd_jit.rust",
    "rngd_jit.timing",
    "rngd_jit.tools",
    "rngd_jit.tools.conformance",
    "rngd_kernels",
    "rngd_kernels.cases",
    "rngd_kernels.published",
)
# What those hand out, and what entry points and other packages' suites name.
REACHED = {
    "rngd_jit.language.context": "TuContext",
    "rngd_jit.language.contraction": "ContractOuterTensor ContractPacketTensor ContractTimeTensor",
    "rngd_jit.language.commit_adapter": "CommitTrimTensor",
    "rngd_jit.language.fetch": "BeginTensor FetchTensor",
    "rngd_jit.language.vector.entry": "VectorInitTensor",
    "rngd_jit.language.vector.pair": "VectorTensorPair VectorFpPair",
    "rngd_jit.tools.bench": "Case Measurement installed_suites measure upload",
    "rngd_jit.tools.comparing": "Change Diff Step",
    "rngd_jit.tools.critical_path": "Step",
    "rngd_jit.tools.figures": "Figures",
    "rngd_jit.tools.profiling": "Line Profile Roofline",
    "rngd_jit.tools.pytest_plugin": "Baseline",
    "rngd_jit.tools.running": "Agreement Result",
    "rngd_jit.tools.sweep_report": "Point Sweep",
    "rngd_jit.tools.validation": "Figure",
    **{f"rngd_kernels.cases.{name}": "suite" for name in ("contraction", "dma", "gemm", "switch", "vector")},
}


def _parameters(path, function):
    """Each one with its place and its default. A later release may add others, if they have defaults."""
    parameters = inspect.signature(function).parameters.values()
    for at, each in enumerate(parameters):
        place = "keyword" if each.kind is each.KEYWORD_ONLY else at
        yield f"{path}({each.name}) {place}"
        if each.default is not each.empty:
            yield f"{path}({each.name}) = {each.default!r}"
    required = [each.name for each in parameters if each.default is each.empty]
    yield f"{path} requires ({', '.join(required)})"


def _promises(path, value):
    yield path
    if inspect.isfunction(value):
        yield from _parameters(path, value)
    elif isinstance(value, enum.EnumType):
        yield from (f"{path}.{name}" for name in value.__members__)
    elif inspect.isclass(value):
        for name, member in inspect.getmembers(value):
            if not name.startswith("_") and not hasattr(Exception, name) and not hasattr(tuple, name):
                yield f"{path}.{name}"
                if inspect.isfunction(member):
                    yield from _parameters(f"{path}.{name}", member)


def promises():
    names = {package: importlib.import_module(package).__all__ for package in PACKAGES}
    for module, listed in (names | {module: text.split() for module, text in REACHED.items()}).items():
        for name in listed:
            yield from _promises(f"{module}.{name}", getattr(importlib.import_module(module), name))
    program = typer.main.get_command(app)
    for name, command in {"": program, **program.commands}.items():
        for parameter in command.params:
            yield from (f"rngd-jit {name} {flag}" for flag in (*parameter.opts, *parameter.secondary_opts))


if __name__ == "__main__":
    print("\n".join(promises()))
