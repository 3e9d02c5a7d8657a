"""A `Schedule` from the vendor's JSON, and back."""

from __future__ import annotations

import json
import re
import reprlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from rngd_jit import chip
from rngd_jit.errors import ToolError, UsageError
from rngd_jit.sdk.schedule import PAGE_BYTES, SLICES, Operation, Schedule, Tensor
from rngd_jit.text import printable

MOST_BYTES = 128 << 20
_WRITTEN_BY = "`cargo furiosa-opt compile NAME --dump-schedule FILE` writes one"


class _Type(NamedTuple):
    name: str
    fits: Callable[[Any], bool]


def _list_of(name: str, item: _Type) -> _Type:
    return _Type(f"a list of {name}", lambda value: type(value) is list and all(map(item.fits, value)))


_TEXT = _Type("a text", lambda value: type(value) is str)
_COUNT = _Type("a whole number from 0 to 2^53", lambda value: type(value) is int and 0 <= value <= 1 << 53)
_SHARE = _Type("a share from 0 up", lambda value: type(value) in (int, float) and 0 <= value <= 1 << 53)
_INDEX = _Type("a text or a whole number", lambda value: type(value) in (str, int))
_ID = _Type("a tensor's number", lambda value: bool(re.fullmatch(r"[0-9]{1,16}", str(value))))
_OBJECT = _Type("an object", lambda value: type(value) is dict)
_LIST = _Type("a list", lambda value: type(value) is list)
_TEXTS, _IDS = _list_of("texts", _TEXT), _list_of("tensors' numbers", _ID)


class _Malformed(Exception):
    """JSON that is not a schedule."""


class _Object:
    """A JSON object that knows its place in the file."""

    def __init__(self, value: Any, place: str) -> None:
        if not _OBJECT.fits(value):
            raise _Malformed(f"{place or 'it'} is {reprlib.repr(value)}, not an object")
        self._fields, self._place = value, place

    def _path(self, key: str) -> str:
        return f"{self._place}.{key}".lstrip(".")

    def get(self, key: str, wanted: _Type, default: Any = None) -> Any:
        """With no default, it is required."""
        if (value := self._fields.get(key)) is None:
            if default is None:
                raise _Malformed(f'{self._place or "it"} has no "{key}"')
            return default
        if not wanted.fits(value):
            raise _Malformed(f"{self._path(key)} is {reprlib.repr(value)}, not {wanted.name}")
        return value

    def object(self, key: str, default: Any = None) -> _Object:
        return _Object(self.get(key, _OBJECT, default), self._path(key))

    def objects(self, key: str, default: Any = None) -> list[_Object]:
        return [_Object(each, f"{key}[{at}]") for at, each in enumerate(self.get(key, _LIST, default))]

    def lifetime(self) -> tuple[int, int]:
        life = self.object("lifetime")
        begin, end = life.get("begin", _COUNT), life.get("end", _COUNT)
        if end < begin:
            raise _Malformed(f"{self._place} ends at {end:,}, before it begins at {begin:,}")
        return begin, end


def read(path: Path) -> Schedule:
    """Raises a `ToolError` that names the cause. Fields that we have no use for are passed over."""
    name = printable(str(path))
    try:
        with path.open("rb") as file:
            data = file.read(MOST_BYTES + 1)
    except FileNotFoundError:
        raise UsageError(f"there is no schedule file {name}; {_WRITTEN_BY}") from None
    except OSError as error:
        raise ToolError(f"cannot read {name}: {error.strerror}") from None
    if len(data) > MOST_BYTES:
        raise ToolError(f"{name} is too large: the limit for a schedule file is {MOST_BYTES >> 20} MiB")
    try:
        return _schedule(_Object(json.loads(data), ""))
    except _Malformed as error:
        raise ToolError(f"{name} is not a schedule: {error}. {_WRITTEN_BY}") from None
    except (ValueError, RecursionError) as error:
        raise ToolError(f"{name} {_fault(error, len(data))}. {_WRITTEN_BY}") from None


def _fault(error: Exception, size: int) -> str:
    cut_short = f"is cut short: it ends after {size:,} bytes, in the middle of its JSON"
    if isinstance(error, UnicodeDecodeError):
        at_the_end = error.end == len(error.object) and error.start > 0
        return cut_short if at_the_end else f"is not a schedule: it is not text ({error})"
    if isinstance(error, json.JSONDecodeError):
        if not error.doc.strip():
            return "is empty"
        in_the_last_word = error.msg != "Extra data" and re.fullmatch(r"[\w.+-]*\s*", error.doc[error.pos :])
        if error.doc.lstrip()[0] == "{" and (in_the_last_word or error.msg.startswith("Unterminated")):
            return cut_short
    return f"is not a schedule: it is not valid JSON ({error})"


def _schedule(top: _Object) -> Schedule:
    operations = tuple(map(_operation, top.objects("instructions")))
    if not any(each.end > each.begin for each in operations):
        raise _Malformed("it has no instructions that take any time")
    slices = top.get("total_memory", _COUNT, 0) // chip.DM_BYTES or SLICES
    return Schedule(operations, tuple(map(_tensor, top.objects("tensors", []))), slices)


def _operation(entry: _Object) -> Operation:
    return Operation(
        str(entry.get("index", _INDEX)),
        entry.get("tpe", _TEXT),
        tuple(entry.get("contexts", _TEXTS)),
        *entry.lifetime(),
        tuple(map(int, entry.get("input_tensors", _IDS, []))),
        tuple(map(int, entry.get("output_tensors", _IDS, []))),
        entry.get("description", _TEXT, ""),
        entry.object("util", {}).get("total_util", _SHARE, 0.0),
    )


def _tensor(entry: _Object) -> Tensor:
    return Tensor(
        int(entry.get("index", _ID)),
        entry.get("name", _TEXT, ""),
        entry.get("buffer_type", _TEXT),
        *entry.lifetime(),
        entry.get("address", _COUNT, 0),
        entry.get("size", _COUNT),
        entry.get("shape", _TEXT, ""),
    )


def as_json(schedule: Schedule) -> dict[str, Any]:
    return {
        "title": "Schedule",
        "total_memory": chip.DM_BYTES * schedule.slices,
        "page_size": PAGE_BYTES,
        "instructions": [*map(_operation_fields, schedule.operations)],
        "tensors": [*map(_tensor_fields, schedule.tensors)],
    }


def _operation_fields(each: Operation) -> dict[str, Any]:
    return {
        "index": each.name,
        "history": {},
        "tpe": each.tpe,
        "contexts": list(each.contexts),
        "lifetime": {"begin": each.begin, "end": each.end},
        "input_tensors": list(each.inputs),
        "output_tensors": list(each.outputs),
        "description": each.description,
        "util": {"total_util": each.util, "base_util": each.util, "efficiency": float(each.util > 0)},
    }


def _tensor_fields(each: Tensor) -> dict[str, Any]:
    pages = range(each.address // PAGE_BYTES, (each.address + each.size - 1) // PAGE_BYTES + 1)
    return {
        "name": each.name,
        "index": str(each.id),
        "buffer_type": each.buffer_type,
        "lifetime": {"begin": each.begin, "end": each.end, "block_begin": 0, "block_end": 0},
        "address": each.address,
        "size": each.size,
        "physical_pages": list(pages) if each.buffer_type == "Sram" else [],
        "shape": each.shape,
        "fingerprint": None,
    }
