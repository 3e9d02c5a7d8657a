"""Chooses the features of a package and of its dependencies, as `cargo build` in its folder does."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from rngd_jit.errors import Location, UsageError
from rngd_jit.rust.manifests import NAME, Dependency, table, texts
from rngd_jit.rust.options import HOST, Options
from rngd_jit.rust.package import Package
from rngd_jit.rust.syntax import RustError, lex

_SDK = ("furiosa_opt", "furiosa_mapping")
"""The language stands in for these."""


class _Unit:
    """A package on its way to being resolved."""

    def __init__(self, package: Package) -> None:
        self.package = package
        self.entries: dict[str, list[Dependency]] = {}
        for each in package.manifest.dependencies(package.workspace):
            self.entries.setdefault(each.key, []).append(each)
        self.declared = {
            key: texts(each) for key, each in table(package.manifest.content, "features").items()
        }
        named = {each for listed in self.declared.values() for each in listed}
        for (
            key,
            entries,
        ) in self.entries.items():  # an optional dependency is a feature, unless `dep:` names it
            if any(each.is_optional for each in entries) and f"dep:{key}" not in named:
                self.declared.setdefault(key, [f"dep:{key}"])
        library = table(package.manifest.content, "lib")
        self.is_macro = bool(library.get("proc-macro") or library.get("proc_macro"))
        self.done: set[str] = set()
        self.waiting: dict[str, list[str]] = {}
        """For each optional dependency that is still off, the `key?/feature` that have been asked for."""


class _Request(NamedTuple):
    """`what` is as in a list of features. `by` is the package whose manifest has it."""

    unit: _Unit
    what: str
    by: Package


def choose(package: Package, asked: Sequence[str], is_for_tests: bool) -> None:
    """Gives each package that is reached every feature that any of its users asks for."""
    if not package.manifest.content:
        package.features.update(asked)
        return
    resolver = _Resolver(package, is_for_tests)
    own = f"{table(package.manifest.content, 'package').get('name')}/"
    asked = [each if own[:-1] in resolver.root.entries else each.removeprefix(own) for each in asked]
    for name in asked:
        key, slash, _ = name.partition("/")
        if key.removesuffix("?") not in (
            resolver.root.entries if slash else {"default", *resolver.root.declared}
        ):
            listed = ", ".join(resolver.root.declared) or "none"
            raise UsageError(f"{package.folder / NAME} has no feature {name!r}; its features: {listed}")
    resolver.run(asked)


class _Resolver:
    def __init__(self, package: Package, is_for_tests: bool) -> None:
        self.root, self._is_for_tests = _Unit(package), is_for_tests
        self._units: dict[Path, _Unit] = {package.folder: self.root}
        self._pending: list[_Request] = []
        self._elsewhere: set[str] = set()
        """The packages that come from a registry or from git."""
        top = package.workspace
        version = table(top.content, "workspace").get("resolver") or table(top.content, "package").get(
            "resolver"
        )
        self._is_first = version == "1" if version else top.edition(top) < "2021"
        """Cargo's first resolver counts every table, whether or not it is built."""

    def run(self, asked: Sequence[str]) -> None:
        self._ask(self.root, ["", *asked], True, self.root.package)
        while self._pending:
            unit, what, by = self._pending.pop()
            if what not in unit.done:
                unit.done.add(what)
                self._meet(unit, what, by)
        self._check_patches()

    def _ask(self, unit: _Unit, wanted: Sequence[str], has_default: bool, by: Package) -> None:
        default = ["default"] * (has_default and "default" in unit.declared)
        self._pending += (_Request(unit, each, by) for each in (*wanted, *default))

    def _meet(self, unit: _Unit, what: str, by: Package) -> None:
        """The empty request is for the package itself."""
        package = unit.package
        key, _, feature = what.removeprefix("dep:").partition("/")
        key, is_weak = key.removesuffix("?"), key.endswith("?")
        if not what:
            for entries in unit.entries.values():
                self._use(unit, [each for each in entries if not each.is_optional])
        elif what in unit.declared:
            package.features.add(what)
            self._ask(unit, unit.declared[what], False, package)
        elif what == key or key not in unit.entries:
            if what != "default" or by is not self.root.package:
                raise by.manifest.error(f"`{package.name}` has no feature or dependency `{key}`", what)
        elif not feature:
            self._use(unit, unit.entries[key])
            unit.done.difference_update(waiting := unit.waiting.pop(key, []))
            self._ask(unit, waiting, False, package)
        else:
            for entry in (each for each in unit.entries[key] if self._counts(unit, each)):
                if entry.is_optional and is_weak and f"dep:{key}" not in unit.done:
                    unit.waiting.setdefault(key, []).append(what)
                    continue
                if entry.is_optional and not is_weak:
                    self._ask(unit, [f"dep:{key}", *[key] * (key in unit.declared)], False, package)
                if other := self._reached(unit, entry):
                    self._ask(other, [feature], False, package)

    def _use(self, unit: _Unit, entries: list[Dependency]) -> None:
        for entry in entries:
            if self._counts(unit, entry) and (other := self._reached(unit, entry)):
                self._ask(other, ["", *entry.features], entry.has_default, unit.package)
                if entry.kind != "build" and not other.is_macro and self._is_built(unit, entry):
                    name = entry.key.replace("-", "_") if entry.package else other.package.name
                    unit.package.dependencies[name] = other.package

    def _counts(self, unit: _Unit, entry: Dependency) -> bool:
        """Whether the resolver looks at an entry."""
        return (entry.kind != "dev" or unit is self.root) if self._is_first else self._is_built(unit, entry)

    def _is_built(self, unit: _Unit, entry: Dependency) -> bool:
        """For the target, or for a build script."""
        if entry.kind == "dev" and not (unit is self.root and self._is_for_tests):
            return False
        if entry.target is None or not entry.target.startswith("cfg"):
            return entry.target in (None, HOST)
        manifest = unit.package.manifest
        try:
            tokens = lex(entry.target, Location(str(manifest.folder / NAME), 1))
            return Options((), unit.package.options.scripted).satisfies(tokens[-1].inside)
        except RustError as error:
            if entry.folder is None and not entry.is_optional:  # it is not read anyway
                return True
            raise manifest.error(error.message, entry.target.partition('"')[0]) from None

    def _reached(self, unit: _Unit, entry: Dependency) -> _Unit | None:
        """The package that an entry names, if it is read and the entry has a say in its features."""
        name, folder, user = entry.key.replace("-", "_"), entry.folder, unit.package
        if name.startswith(_SDK) or (entry.kind == "build" and not self._is_first):
            return None
        if folder is None:
            self._elsewhere.add(entry.package or entry.key)
        if folder is None or not user.holds(folder) or not (folder / NAME).is_file():
            user.unread.add(name)
            return None
        if folder not in self._units:
            self._units[folder] = _Unit(Package(folder, user.boundary))
        if self._units[folder].is_macro:
            user.unread.add(name)
        return self._units[folder] if self._is_first or not self._units[folder].is_macro else None

    def _check_patches(self) -> None:
        """A patched package is not read, but it might choose features of one that is."""
        top = self.root.package.workspace
        for patches in table(top.content, "patch").values():
            for key, entry in table(patches).items():
                name = table(entry).get("package", key)
                is_ours = "path" in table(entry) and self.root.package.holds(top.folder / str(entry["path"]))
                if name in self._elsewhere and is_ours and len(self._units) > 1:
                    raise top.error(
                        f"`[patch]` of `{key}` with a package of the workspace is not supported", "patch"
                    )
