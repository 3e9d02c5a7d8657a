"""What Rust's own library gives: a few functions, and the methods of arrays, iterators and `Option`."""

from __future__ import annotations

import functools
import itertools
import sys
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from rngd_jit.rust import counters, patterns, scalars
from rngd_jit.rust.scalars import Scalar
from rngd_jit.rust.syntax import Node
from rngd_jit.rust.values import Place, Progression, Provided, Record, Run, option, plain

_Call = Callable[..., Any]
"""Calls a closure or a function with arguments."""
_ADAPTORS: dict[str, _Call] = {"map": map, "filter": filter, "take_while": itertools.takewhile}
_ADVANCING = ("next", "by_ref", "position", "all", "any")
"""These leave the rest of the iterator for later."""
_FUNCTIONS = {
    "mem": ("drop", "forget", "swap", "replace", "size_of"),
    "cmp": ("min", "max"),
    "array": ("from_fn",),
}
_PRELUDE = {
    "Some": Provided("Option", "Some"),
    "None": option(),
    "PhantomData": (),
    "drop": Provided("mem", "drop"),
    "size_of": Provided("mem", "size_of"),
}


def provides(path: tuple[str, ...]) -> bool:
    """Whether a path ends in one of the library's modules, and a name of it that a kernel may use."""
    *_, module, name = "", *path
    return name in (scalars.FLOAT_CONSTANTS if module == "consts" else _FUNCTIONS.get(module, ()))


def lookup(path: tuple[str, ...], node: Node) -> Any:
    """The constant or function at a path; None if there is none."""
    name = path[-1]
    if kinds := [each for each in path[:-1] if each in scalars.KINDS]:
        return Provided(kinds[-1], name) if name.islower() else scalars.constant(kinds[-1], name, node)
    return Provided(*path[-2:]) if provides(path) else _PRELUDE.get(name)


def function(called: Provided, values: list[Any], node: Node) -> Any:
    owner, name = called.owner, called.name
    match name, values if owner in ("mem", "Option") else list(map(plain, values)):
        case "Some", [value]:
            return option(value)
        case "drop" | "forget", [_]:
            return ()
        case "swap", [Place() as one, Place() as other]:
            held = one.get(), other.get()
            one.set(held[1])
            other.set(held[0])
            return ()
        case "replace", [Place() as place, new]:
            old = place.get()
            place.set(new)
            return old
        case "from" | "from_f32" | "from_f64" | "from_i32", [value]:
            return counters.cast(value, owner, node)
        case "from_bits", [bits]:
            return scalars.from_bits(bits, owner, node)
        case "try_from", [Scalar() as value]:
            return option(*scalars.fitted(value, owner, node))
        case "zero" | "one" | "default", []:
            return scalars.cast(name == "one", owner, node)
        case "size_in_bytes_from_length", [Scalar(int(length))] if owner in scalars.DTYPES:
            return Scalar(scalars.DTYPES[owner].nbytes(length), "usize")
        case _, [Scalar() as first, *others] if owner != "mem":
            kind = first.kind or (owner if owner in scalars.KINDS else None)
            return counters.method(name, counters.typed(first, kind, node) if kind else first, others, node)
    raise node.unsupported(f"the function `{owner}::{name}` with these arguments")


def clone(place: Place) -> Any:
    """Only a lazy iterator changes as it is used. No tensor that the SDK lets be cloned owns its data."""
    if not isinstance(value := plain(place), Iterator):
        return value
    kept, copy = itertools.tee(value)
    patterns.innermost(place).set(kept)
    return copy


def method(place: Place, name: Node, values: list[Any], call: _Call) -> Any:
    """Calls a method of the value at `place`."""
    receiver = plain(place)
    values = [
        patterns.elements(each, name) if name.text in ("zip", "chain") else plain(each) for each in values
    ]
    if isinstance(receiver, Scalar):
        return counters.method(name.text, receiver, values, name)
    if type(receiver) is list:
        return _of_array(patterns.innermost(place), name, values, call)
    if isinstance(receiver, Progression) and (answer := _of_progression(receiver, name, values)) is not None:
        return answer
    if isinstance(receiver, bool) and name.text in ("then", "then_some") and len(values) == 1:
        return option(*(call(each) if name.text == "then" else each for each in values if receiver))
    if isinstance(receiver, Progression | Run | Iterator):
        items = patterns.elements(place if name.text in _ADVANCING else receiver, name)
        return _of_iterator(items, name, values, call)
    if isinstance(receiver, Record) and receiver.type.head == "Option":
        return _of_option(patterns.innermost(place), name, values, call)
    raise name.unsupported(f"the method `{name.text}` of this value")


def _of_array(place: Place, name: Node, values: list[Any], call: _Call) -> Any:
    items = place.get()
    match name.text, values:
        case "as_slice" | "each_ref" | "to_vec", []:
            return items
        case "iter_mut" | "each_mut", []:
            places = patterns.elements(place, name)
            return places if name.text == "iter_mut" else list(places)
        case "first", []:
            return option(*items[:1])
        case "get", [Scalar(int(at))]:
            return option(*items[at : at + 1])
        case "swap", [Scalar(int(one)), Scalar(int(other))]:
            ends = [patterns.part(place, at, name) for at in (one, other)]
            ends[0].set(items[other])
            ends[1].set(items[one])
            return ()
        case "chunks" | "windows", [Scalar(int(size))] if size > 0:
            is_chunks = name.text == "chunks"
            starts = range(0, len(items), size) if is_chunks else range(len(items) - size + 1)
            return Run(items[at : at + size] for at in starts)
        case "fill", [value]:
            place.set([value] * len(items))
            return ()
        case "map", [function]:
            return [call(function, each) for each in items]
    return _of_iterator(Run(items), name, values, call)


def _of_progression(whole: Progression, name: Node, values: list[Any]) -> Progression | bool | None:
    """None, if the method has to go through the numbers."""
    match name.text, values:
        case "into_iter", []:
            return whole
        case "contains", [Scalar(int(number))]:
            return number in whole.numbers
        case "rev", []:
            return Progression(whole.numbers[::-1], whole.kind)
        case "step_by" | "skip" | "take", [Scalar(int(count))] if count >= (name.text == "step_by"):
            cuts = {"step_by": slice(None, None, count), "skip": slice(count, None), "take": slice(count)}
            return Progression(whole.numbers[cuts[name.text]], whole.kind)
    return None


def _of_iterator(items: Iterable[Any], name: Node, values: list[Any], call: _Call) -> Any:
    """As in Rust, a closure runs only when its result is asked for."""
    keep: Callable[[Iterable[Any]], Iterable[Any]] = Run if isinstance(items, Run) else iter
    match name.text, values:
        case "iter" | "into_iter" | "by_ref", []:
            return items
        case "next", []:
            return option(*itertools.islice(items, 1))
        case "position", [function]:
            hits = (Scalar(at, "usize") for at, each in enumerate(items) if call(function, each))
            return option(*itertools.islice(hits, 1))
        case "min" | "max", []:
            numbers = sorted(map(plain, items), key=lambda each: _number(each, name))
            return option(*(numbers[:1] if name.text == "min" else numbers[-1:]))
        case "copied" | "cloned", []:
            return keep(map(plain, items))
        case "rev", [] if isinstance(items, Run):
            return Run(reversed(items))
        case "enumerate", []:
            return keep((Scalar(at, "usize"), each) for at, each in enumerate(items))
        case "zip", [list() | Iterator() as others]:
            return (keep if isinstance(others, list) else iter)(zip(items, others, strict=False))
        case "chain", [list() | Iterator() as others]:
            return (keep if isinstance(others, list) else iter)(itertools.chain(items, others))
        case "step_by", [Scalar(int(count))] if count > 0:
            return keep(itertools.islice(items, 0, None, min(count, sys.maxsize)))
        case "skip" | "take", [Scalar(int(count))] if count >= 0:
            count = min(count, sys.maxsize)
            return keep(itertools.islice(items, *((count, None) if name.text == "skip" else (count,))))
        case "map" | "filter" | "take_while", [function]:
            return _ADAPTORS[name.text](functools.partial(call, function), items)
        case "all" | "any", [function]:
            return (all if name.text == "all" else any)(call(function, each) for each in items)
        case "fold", [start, function]:
            return functools.reduce(functools.partial(call, function), items, start)
        case "for_each", [function]:
            for each in items:
                call(function, each)
            return ()
        case "collect", []:
            return list(items)
        case "len" | "count", []:
            return Scalar(len(list(items)), "usize")
        case "is_empty", []:
            return not items
        case "last", []:
            return option(*list(items)[-1:])
        case "contains", [wanted]:
            return wanted in items
        case "sum" | "product", []:
            sign, unit = ("+", 0) if name.text == "sum" else ("*", 1)
            numbers = list(map(plain, items)) or [Scalar(unit)]
            return functools.reduce(lambda total, each: scalars.binary(sign, total, each, name), numbers)
    raise name.unsupported(f"the method `{name.text}` of this array or iterator")


def _number(value: Any, name: Node) -> Any:
    if not isinstance(value, Scalar):
        raise name.unsupported(f"`{name.text}` of anything but numbers")
    return value.number


def _of_option(place: Place, name: Node, values: list[Any], call: _Call) -> Any:
    receiver = place.get()
    held = list(receiver.fields.values())
    match name.text, values:
        case "is_some" | "is_none" | "is_ok", []:  # `try_into` gives an Option here
            return bool(held) != (name.text == "is_none")
        case "as_ref" | "copied" | "cloned" | "ok", []:
            return receiver
        case "as_mut", []:
            return option(*(patterns.part(place, key, name) for key in receiver.fields))
        case ("take", []) | ("replace", [_]):
            place.set(option(*values))
            return receiver
        case ("unwrap", []) | ("expect", [_]):
            if not held:
                raise name.error(f"the kernel panics: `{name.text}` of None")
            return held[0]
        case "unwrap_or", [otherwise]:
            return held[0] if held else otherwise
        case "unwrap_or_else", [function]:
            return held[0] if held else call(function)
        case "map", [function]:
            return option(*(call(function, each) for each in held))
        case "map_or", [otherwise, function]:
            return call(function, *held) if held else otherwise
    raise name.unsupported(f"the method `{name.text}` of an Option")
