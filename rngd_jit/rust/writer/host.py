"""Writes the crate's test, which launches the kernel on the emulator's inputs and expects its outputs."""

from __future__ import annotations

from collections.abc import Iterator
from importlib.resources import files
from string import Template

from rngd_jit.mapping import Mapping
from rngd_jit.runtime.signature import Bundle, Structure, mapped
from rngd_jit.rust.writer import names
from rngd_jit.rust.writer.layout import INDENT
from rngd_jit.rust.writer.library import Leaf, Library, nested, tuple_of
from rngd_jit.sdk.versions import V0_8
from rngd_jit.source.program import Value

_TAKEN = ("ctx", "device", "data", "upload", "check", "launch", "differences")
"""By the template."""


def template(name: str) -> Template:
    return Template(files(__package__).joinpath("templates", name).read_text("utf-8"))


def staged(value: Value) -> Mapping:
    """The Element of the tensor in HBM that holds a parameter's data. A host cannot reach DM itself."""
    spatial = (
        term
        for level in ("cluster", "slice")
        if level in value.mappings
        for term in value.mappings[level].terms
    )
    element = value.mappings["element"]
    kept = tuple(term for term in spatial if term.atom)
    return Mapping((*kept, *element.terms), axes=[*Mapping(kept).axes, *element.axes]) if kept else element


class HostTest:
    """`scalars` has the value of each runtime scalar, and `outputs` the data's name for each result and then
    for each parameter that is written."""

    def __init__(self, library: Library, crate: str, scalars: dict[str, int], outputs: list[str]) -> None:
        self._library, self._crate, self._scalars = library, crate, scalars
        self._is_new = library.sdk >= V0_8
        self._context = "device" if self._is_new else "ctx"
        self._done = ".await.unwrap()" if self._is_new else ".await"
        self._taken = {*_TAKEN}
        self._names = {value.number: each.name for each, value in library.source.parameters.items()}
        self._outputs = outputs
        self._before: list[str] = []
        self._after: list[str] = []
        self._stagers: list[str] = []

    def text(self) -> str:
        library, kernel = self._library, f"{self._crate}::{self._library.name}"
        arguments = [self._argument(node) for node in library.parameters.values()]
        launch = self._launch(kernel, arguments)
        results = [self._variable(name) for name in self._outputs[: len(library.source.results)]]
        if library.results is not None and results:
            launch = f"let {nested(mapped(library.results, results.__getitem__))} = {launch}"
        checks = [self._check(*pair) for pair in zip(self._outputs, results, strict=False)]
        lines = [self._opening(kernel), *self._before, "", launch, ""]
        lines += ["let mut differences = 0;", *checks, *self._after]
        lines += ['assert_eq!(differences, 0, "the SDK and rngd-jit disagree");']
        if not checks + self._after:
            lines[-3:] = []
        return template("agreement.rs").substitute(
            Context="Device" if self._is_new else "Context",
            ctx=self._context,
            done=self._done,
            features="#![feature(register_tool)]\n#![register_tool(furiosa_opt)]\n" * bool(self._stagers),
            stagers="".join(self._stagers),
            body="\n".join(INDENT + line if line else "" for line in lines),
        )

    def _opening(self, kernel: str) -> str:
        if self._is_new:
            return f"let mut device = Device::new({kernel}.topology()).unwrap();"
        topology = self._library.source.topology
        return (
            "let mut ctx = Context::acquire()"
            + f".bind({kernel}.device())" * ((topology.chips, topology.pes) != (1, 8))
            + ";"
        )

    def _launch(self, kernel: str, arguments: list[str]) -> str:
        first = "&mut device" if self._is_new else "&mut *ctx"
        return f"launch({kernel}, {tuple_of([first, *arguments]) if arguments else first}){self._done};"

    def _variable(self, wanted: str) -> str:
        self._taken.add(name := names.unique(names.lower(wanted.rstrip("]"), "tensor"), self._taken))
        return name

    def _check(self, key: str, variable: str) -> str:
        return f"differences += check(&mut {self._context}, {_string(key)}, &{variable}).await;"

    def _argument(self, node: Structure[Leaf]) -> str:
        if not isinstance(node, Bundle):
            return self._leaf(node)
        members = {name: self._argument(member) for name, member in node.members.items()}
        if node.form == "struct":
            fields = ", ".join(f"{name}: {text}" for name, text in members.items())
            return f"{self._crate}::{self._library.struct_name(node)} {{ {fields} }}"
        return f"[{', '.join(members.values())}]" if node.form == "array" else tuple_of([*members.values()])

    def _leaf(self, leaf: Leaf) -> str:
        key, mut = self._names[leaf.value.number], "mut " * leaf.owner.is_written
        name = self._variable(key)
        made = f"upload(&mut {self._context}, {_string(key)}).await;"
        if leaf.value.kind == "HbmScalar":
            number, kind = self._scalars[key], leaf.value.dtype.name
            value = str(bool(number)).lower() if kind == "bool" else f"{number}{kind}"
            self._before.append(f"let {name} = HbmScalar::from_host({value}, &mut device.pdma){self._done};")
        elif leaf.value.kind == "DmTensor":
            self._stage(leaf, key, name, made)
        else:
            self._before.append(f"let {mut}{name} = {made}")
            self._after += [self._check(key, name)] * (key in self._outputs)
        return f"&{mut}{name}"

    def _stage(self, leaf: Leaf, key: str, name: str, made: str) -> None:
        stager, held = self._variable(f"{name}_staging"), self._variable(f"{name}_hbm")
        self._stagers.extend(self._staging(leaf, stager))
        self._before += [
            f"let mut {held} = {made}",
            f"let mut {name} = DmTensor::alloc(&device).unwrap();",
            self._launch(f"{stager}::fill", [f"&{held}", f"&mut {name}"]),
        ]
        if key in self._outputs:
            self._after += [
                self._launch(f"{stager}::read", [f"&{name}", f"&mut {held}"]),
                self._check(key, held),
            ]

    def _staging(self, leaf: Leaf, module: str) -> Iterator[str]:
        types, value = self._library.types, leaf.value
        in_hbm = {"chip": value.mappings["chip"], "element": staged(value)}
        yield template("staging.rs").substitute(
            module=module,
            crate=self._crate,
            attribute=self._library.attribute,
            Dm=types.tensor("DmTensor", value.dtype, value.mappings),
            Hbm=types.tensor("HbmTensor", value.dtype, in_hbm),
            imports=", ".join(sorted(types.items)),
        )


def _string(text: str) -> str:
    """Names are Python's identifiers, with the dots and brackets of a path."""
    return '"' + "".join(each if each.isascii() else f"\\u{{{ord(each):x}}}" for each in text) + '"'
