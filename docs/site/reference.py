"""The pages of the API reference. A name goes where the module that defines it is listed."""

from __future__ import annotations

import enum
import importlib
import inspect
import json
from collections.abc import Iterator
from typing import Any

import rngd_jit
from docs.site.definitions import Definition, members, within
from rngd_jit.isa.vector import Operation
from rngd_jit.language.stream import TuTensor

# Names that need no import: what calls give, and the aliases in their signatures.
REACHED = {
    "analysis.figures": "Figures",
    "analysis.profile": "Line Roofline",
    "chip": "Topology",
    "isa.vector": "LogicOp ClipOp IntraSliceReduceOp InterSliceReduceOp",
    "language.context": "TuContext",
    "language.indexed_plans": "GatherPlan ScatterPlan",
    "language.recorder": "Issuer",
    "language.redistribute": "DmRedistributeView",
    "language.scalars": "Whole Real RuntimeBool RuntimeInt",
    "language.vector.branch": "Register VeOperandBuilder",
    "language.vector.operands": "Operand TernaryOperand GroupOperand GroupTernaryOperand",
    "language.views": "Start",
    "mapping.expression": "MappingLike",
    "mapping.picture": "Picture",
    "reports.diff": "Diff",
    "reports.sweep": "Point Sweep",
    "testing.plugin": "Baseline",
    "timing.spans": "Region ClusterCounter",
    "tools.profiling": "Profile ScheduleProfile",
    "tools.running": "Agreement Result",
}
PROFILE = "timing program lines critical_path roofline peaks report as_json chrome_trace schedule plot"
"""The members of a profile that are for users. The others serve its reports."""
CONSTRUCTED = {"Axis", "Device"}
"""The classes of `rngd_jit` that users call. The others are handed to them."""

TOPICS = {
    "kernels": ("Kernels and devices", "runtime.kernel rust runtime.card runtime.arrays runtime.resident"),
    "mappings": ("Types and mappings", "mapping.expression mapping.terms mapping.picture dtypes"),
    "context": (
        "The context and scalars",
        "language.context language.recorder chip language.hbm_scalar language.scalars language.views",
    ),
    "tensors": (
        "Tensors and plans",
        "language.tensors language.registers language.indexed_plans language.redistribute",
    ),
    "operations": (
        "Operations and modes",
        "isa.vector language.vector.operands language.vector.branch isa.switch_config isa.stages",
    ),
    "timing": ("Programs and timings", "timing.results timing.spans isa.program"),
    "errors": ("Errors", "errors"),
}
RESULTS = "tools.running tools.profiling analysis.profile analysis.figures reports.diff reports.sweep"
ENGINES = {
    "Fetch": "fetch",
    "Fetch adapter": "fetch_adapter",
    "Switch": "switch",
    "Collect": "collect",
    "Register files": "registers",
    "Contraction": "contraction",
    "Vector": "vector.entry vector.chain vector.stash vector.steps vector.final",
    "Vector, in pair mode": "vector.pair",
    "Cast": "cast",
    "Transpose": "transpose",
    "Commit": "commit_adapter commit",
}


def _module(name: str) -> Any:
    return importlib.import_module(f"rngd_jit.{name}")


def _is_stream(value: object) -> bool:
    return inspect.isclass(value) and issubclass(value, TuTensor)


def _streams(modules: str) -> list[type]:
    """The stream classes of an engine. Its files define them last first."""
    return [
        value
        for name in modules.split()
        for module in [_module(f"language.{name}")]
        for value in (getattr(module, each, None) for each in reversed(within(module.__name__)))
        if _is_stream(value)
    ]


def _steps(kind: type) -> dict[str, Definition]:
    return {name: each for name, each in members(kind).items() if getattr(getattr(kind, name), "is_step", 0)}


class Page:
    """Markdown for mkdocstrings, and a record of what it defines."""

    def __init__(self, title: str, introduction: str = "") -> None:
        self.parts = [f"# {title}", introduction]
        self.meanings: dict[str, str] = {}
        """By the path of each definition."""

    def __str__(self) -> str:
        return "\n\n".join(self.parts) + "\n"

    def define(self, definition: Definition, level: int, owner: str = "", **options: object) -> None:
        """A member takes the path of its `owner`, so that it has an anchor in each class that inherits it."""
        path = f"{owner}.{definition.name}" if owner else definition.path
        heading = ".".join(path.split(".")[-2:]) if owner else definition.name
        options |= {"heading_level": level, "heading": heading, "toc_label": definition.name}
        self.parts.append(f"::: {path}\n    options: {json.dumps(options)}")
        self.meanings[definition.path] = definition.meaning

    def add(self, definition: Definition, value: Any) -> None:
        """A public name, with its members if it is a class."""
        if not inspect.isclass(value):
            is_alias = type(value).__module__ in ("types", "typing")
            self.define(definition, 2, show_attribute_values=is_alias)
            return
        is_called = definition.name in CONSTRUCTED or definition.path.startswith("rngd_kernels")
        self.define(definition, 2, merge_init_into_class=is_called)
        own = members(value)
        for base in value.__mro__[1:]:
            if base.__name__ in rngd_jit.__all__:  # it has its own entry
                own = {name: each for name, each in own.items() if each != members(base).get(name)}
        if issubclass(value, enum.Enum):
            self._tabulate([(member, own.pop(name)) for name, member in value.__members__.items()])
            own.pop("alu", None)
        if definition.name.endswith("Profile"):
            own = {name: own[name] for name in PROFILE.split() if name in own}
        for name, member in sorted(own.items(), key=lambda item: item[1].is_callable):
            if not (member.meaning or member.is_callable) and f"`{name}`" in definition.meaning:
                self.meanings[member.path] = definition.meaning
                continue
            self.define(member, 3, definition.path)
            if inspect.isclass(made := getattr(value, name, None)):  # a switch's configuration
                self.meanings[member.path] = inspect.cleandoc(made.__doc__ or "")
                self.parts.append(self.meanings[member.path])

    def add_modules(self, modules: str) -> Page:
        """The public and reached names that these modules define, but for streams."""
        for name in modules.split():
            module = _module(name)
            for each in sorted(
                within(module.__name__).values(), key=lambda e: e.name not in rngd_jit.__all__
            ):
                value = getattr(module, each.name, None)
                is_public = each.name in rngd_jit.__all__ and getattr(rngd_jit, each.name) is value
                if (is_public or each.name in REACHED.get(name, "").split()) and not _is_stream(value):
                    self.add(each, value)
        return self

    def add_package(self, name: str) -> Page:
        """All of a package's `__all__`."""
        package = importlib.import_module(name)
        for value in (getattr(package, each) for each in package.__all__):
            self.add(within(value.__module__)[value.__name__], value)
        return self

    def _tabulate(self, rows: list[tuple[enum.Enum, Definition]]) -> None:
        has_alu = isinstance(rows[0][0], Operation)
        lines = ["| Member | ALU | Result |\n|---|---|---|" if has_alu else "| Member | Meaning |\n|---|---|"]
        for member, definition in rows:
            alu = f" `{member.alu}` |" if isinstance(member, Operation) else ""
            lines.append(f"| `{definition.name}` |{alu} {' '.join(definition.meaning.split())} |")
            self.meanings[definition.path] = definition.meaning
        self.parts.append("\n".join(lines))


def _pass() -> Page:
    page = Page(
        "The steps of a pass",
        "A pass starts with [`ctx.main.begin`][rngd_jit.language.context.TuContext.begin], or on `ctx.sub`, "
        "and meets the engines in this order. Each step gives a [stream](streams.md), whose class says what "
        "may follow. A mapping that defaults to `None` is derived, and is checked when it is given.",
    )
    for engine, modules in ENGINES.items():
        page.parts.append(f"## {engine}")
        for kind in _streams(modules):
            for step in _steps(kind).values():
                if step.name in vars(kind):
                    page.define(step, 3)
    return page


def _stream_classes() -> Page:
    page = Page("Streams", "What the [steps of a pass](pass.md) give.")
    page.add(within(TuTensor.__module__)["TuTensor"], TuTensor)
    streams = [kind for modules in ENGINES.values() for kind in _streams(modules)]
    given = {
        inspect.get_annotations(getattr(kind, name))["return"] for kind in streams for name in _steps(kind)
    }
    for kind in streams:
        if kind.__name__ in {"BeginTensor", *given}:
            page.define(within(kind.__module__)[kind.__name__], 2)
            steps = _steps(kind)
            page.parts.append("Next: " + ", ".join(f"[`{s.name}`][{s.path}]" for s in steps.values()) + ".")
            for name, member in members(kind).items():
                if name not in steps and name not in members(TuTensor):
                    page.define(member, 3, f"{kind.__module__}.{kind.__name__}")
    return page


def pages() -> Iterator[tuple[str, Page]]:
    """Each page, after the stem of its file."""
    for stem, (title, modules) in TOPICS.items():
        if stem == "operations":
            yield "pass", _pass()
            yield "streams", _stream_classes()
        yield stem, Page(title).add_modules(modules)
    tools = Page("Tools", "The functions of `rngd_jit.tools`, what they give, and the pytest fixture.")
    yield "tools", tools.add_package("rngd_jit.tools").add_modules(f"{RESULTS} testing.plugin")
    yield "library", Page("Ready kernels", "From `rngd_kernels`.").add_package("rngd_kernels")
    yield "ops", Page("Blocks", "From `rngd_kernels.ops`.").add_package("rngd_kernels.ops")
