"""`rngd_baseline.json`: the cycles and MACs that regression tests hold."""

from __future__ import annotations

import json
from collections import Counter
from pathlib import Path
from typing import Any, NamedTuple

from rngd_jit.files import write_whole

FILE_NAME = "rngd_baseline.json"
VERSION = 2
"""Version 1 is the same with no provenance, so its entries are kept as they are until each is renewed."""
_PROVENANCE = "rngd_jit"
"""One key that no user's own field will have."""


class BaselineError(Exception):
    """The file cannot be used as it is."""


class Provenance(NamedTuple):
    """What an entry's figures were made from. A digest is empty if it is not known."""

    model: str
    revision: str
    kernel: str


class Entry(NamedTuple):
    cycles: int
    macs: int
    provenance: Provenance | None = None
    """None if it was written in version 1 of the file."""

    @property
    def figures(self) -> tuple[int, int]:
        return self.cycles, self.macs

    def __str__(self) -> str:
        return f"{self.cycles:,} cycles, {self.macs:,} MACs, {self.macs / self.cycles:,.2f} MAC/ns"


def read(path: Path) -> dict[str, Entry]:
    """No file has no entries."""
    return {name: _entry(fields) for name, fields in _document(path)["entries"].items()}


def _entry(fields: dict[str, Any]) -> Entry:
    made = fields.get(_PROVENANCE)
    return Entry(fields["cycles"], fields["macs"], made and Provenance(*map(made.get, Provenance._fields)))


def update(path: Path, entries: dict[str, Entry]) -> None:
    """Sets some entries. The others stay, also those that another process sets meanwhile, and so do fields
    that a user has added."""
    from filelock import FileLock

    real = path.resolve()
    with FileLock(real.with_name(f".{real.name}.lock")):
        _update(path, entries)


def _update(path: Path, entries: dict[str, Entry]) -> None:
    document = _document(path)
    document["version"] = VERSION
    for name, (cycles, macs, provenance) in entries.items():
        fields = document["entries"].setdefault(name, {})
        fields.pop(_PROVENANCE, None)
        fields |= {"cycles": cycles, "macs": macs} | (
            {_PROVENANCE: provenance._asdict()} if provenance else {}
        )
    write_whole(path, (json.dumps(document, indent=2, sort_keys=True) + "\n").encode())


def _document(path: Path) -> dict[str, Any]:
    try:
        document = json.loads(path.read_bytes(), object_pairs_hook=_unique)
        _check(document)
    except FileNotFoundError:
        return {"version": VERSION, "entries": {}}
    except (OSError, ValueError, RecursionError) as error:
        raise BaselineError(
            f"cannot read {path}: {error}. It was left as it is; mend it, or delete it and run "
            "pytest --rngd-update"
        ) from None
    checked: dict[str, Any] = document
    return checked


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    for key, count in Counter(key for key, _ in pairs).items():
        if count > 1:
            raise ValueError(f"{key!r} appears {count} times")
    return dict(pairs)


def _check(document: Any) -> None:
    if not isinstance(document, dict) or type(document.get("version")) is not int:
        raise ValueError('it is not an object with a whole number as its "version"')
    if not 1 <= (version := document["version"]) <= VERSION:
        raise ValueError(f"it has format version {version}, and this rngd-jit reads 1 to {VERSION}")
    if not isinstance(document.get("entries"), dict):
        raise ValueError('it has no object "entries"')
    for name, entry in document["entries"].items():
        for field, least in (("cycles", 1), ("macs", 0)):
            if not isinstance(entry, dict) or type(entry.get(field)) is not int or entry[field] < least:
                raise ValueError(f'the entry {name!r} needs a whole number of at least {least} as "{field}"')
        made = entry.get(_PROVENANCE, dict.fromkeys(Provenance._fields, ""))
        if not isinstance(made, dict) or any(
            type(made.get(field)) is not str for field in Provenance._fields
        ):
            raise ValueError(
                f'"{_PROVENANCE}" of the entry {name!r} needs texts as {", ".join(Provenance._fields)}'
            )
