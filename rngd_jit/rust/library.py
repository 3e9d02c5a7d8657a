"""What Rust's own library gives: a few functions, and the methods of arrays, iterators and `Option`."""

from __future__ import annotations

import copy
import functools
import itertools
import sys
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

from rngd_jit import chip
from rngd_jit.rust import counters, numeric, patterns, scalars
from rngd_jit.rust.scalars import Scalar
from rngd_jit.rust.syntax import Node
from rngd_jit.rust.values import Place, Progression, Provided, Record, Run, option, plain


class Caller(NamedTuple):
    """What a method needs of the evaluator: to call a closure, to compare, and the type of its result."""

    call: Callable[..., Any]
    equals: Callable[[Any, Any, Node], bool]
    kind: object


class _Mapped(Iterator[Any]):
    """A `map`. Its length is that of `items`, and no closure has to run for it."""

    def __init__(self, function: Callable[[Any], Any], items: Iterable[Any]) -> None:
        self._function, self.items = function, iter(items)

    def __next__(self) -> Any:
        return self._function(next(self.items))


_ADAPTORS: dict[str, Callable[..., Any]] = {
    "map": _Mapped,
    "filter": filter,
    "take_while": itertools.takewhile,
}
_LOOKING = ("len", "is_empty", "contains")
"""These leave an iterator as it is."""
_ADVANCING = ("next", "by_ref", "position", "all", "any")
"""These leave the rest of the iterator for later."""
_FUNCTIONS = {
    "mem": ("drop", "forget", "swap", "replace", "size_of"),
    "cmp": ("min", "max"),
    "array": ("from_fn",),
    "ManuallyDrop": ("new", "into_inner"),
}
_PRELUDE = {
    "Some": Provided("Option", "Some"),
    "None": option(),
    "PhantomData": (),
    "TRF_CAPACITY_BYTES": Scalar(chip.TRF_BYTES, "usize"),
    "SLICES_PER_PE": Scalar(chip.SLICES_PER_PE, "usize"),
    "drop": Provided("mem", "drop"),
    "size_of": Provided("mem", "size_of"),
}


def provides(path: tuple[str, ...]) -> bool:
    """Whether a path ends in one of the library's modules, and a name of it that a kernel may use."""
    *_, module, name = "", *path
    return name in (numeric.FLOAT_CONSTANTS if module == "consts" else _FUNCTIONS.get(module, ()))


def lookup(path: tuple[str, ...], node: Node) -> Any:
    """The constant or function at a path; None if there is none."""
    name = path[-1]
    if kinds := [each for each in path[:-1] if each in scalars.KINDS]:
        return Provided(kinds[-1], name) if name.islower() else numeric.constant(kinds[-1], name, node)
    return Provided(*path[-2:]) if provides(path) else _PRELUDE.get(name)


def function(called: Provided, values: list[Any], node: Node) -> Any:
    owner, name = called.owner, called.name
    if owner == "cmp" and any(isinstance(each, Place) for each in values):
        raise node.unsupported(f"`cmp::{name}` of a `&mut`")
    match name, values if owner in ("mem", "Option") else list(map(plain, values)):
        case "Some", [value]:
            return option(value)
        case "new" | "into_inner", [value] if owner == "ManuallyDrop":
            return value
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
            if isinstance(value, scalars.Unsettled) and name != "from":
                value = scalars.typed(value, name.removeprefix("from_"), node)
            return counters.cast(value, owner, node)
        case "from_bits", [bits]:
            return numeric.from_bits(bits, owner, node)
        case "try_from", [Scalar() as value]:
            return option(*scalars.fitted(value, owner, node))
        case "zero" | "one" | "default", []:
            return False if owner == "bool" else scalars.cast(name == "one", owner, node)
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
    kept, other = itertools.tee(value)
    patterns.innermost(place).set(kept)
    return other


def borrows(receiver: Any, name: str, place: Place) -> bool:
    """Whether a method may change its receiver where it is kept."""
    if isinstance(receiver, Progression | Run | Iterator):
        return name in _ADVANCING or (isinstance(place.get(), Place) and name not in _LOOKING)
    return name in ("swap", "fill", "replace")


def method(place: Place, name: Node, values: list[Any], caller: Caller) -> Any:
    """Calls a method of the value at `place`."""
    receiver = plain(place)
    if name.text in ("zip", "chain"):
        values = [patterns.elements(each, name) for each in values]
    if isinstance(receiver, Scalar):
        return counters.method(name.text, receiver, list(map(plain, values)), name)
    if type(receiver) is list:
        return _of_array(place, name, values, caller)
    if isinstance(receiver, bool) and name.text in ("then", "then_some") and len(values) == 1:
        return option(*(caller.call(each) if name.text == "then" else each for each in values if receiver))
    if isinstance(receiver, Progression | Run | Iterator):
        if borrows(receiver, name.text, place):
            return _of_iterator(patterns.elements(place, name), name, values, caller)
        if (
            isinstance(receiver, Progression)
            and (answer := _of_progression(receiver, name, values)) is not None
        ):
            return answer
        while name.text == "len" and isinstance(receiver, _Mapped):
            receiver = receiver.items
        if name.text in _LOOKING and isinstance(receiver, Iterator):
            if type(receiver) is not type(iter([])):
                raise name.unsupported(f"`{name.text}` of an iterator that runs a closure or borrows another")
            receiver = Run(copy.copy(receiver))
        return _of_iterator(patterns.elements(receiver, name), name, values, caller)
    if isinstance(receiver, Record) and receiver.type.head == "Option":
        return _of_option(patterns.innermost(place), name, values, caller.call)
    raise name.unsupported(f"the method `{name.text}` of this value")


def _of_array(holder: Place, name: Node, values: list[Any], caller: Caller) -> Any:
    place = patterns.innermost(holder)
    items = place.get()
    match name.text, values:
        case "as_slice" | "each_ref" | "to_vec", []:
            return items
        case "iter_mut" | "each_mut" | "into_iter", [] if name.text != "into_iter" or holder is not place:
            places = patterns.elements(place, name)
            return list(places) if name.text == "each_mut" else places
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
            return [caller.call(function, each) for each in items]
    return _of_iterator(Run(items), name, values, caller)


def _of_progression(whole: Progression, name: Node, values: list[Any]) -> Progression | bool | None:
    """None, if the method has to go through the numbers."""
    match name.text, list(map(plain, values)):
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


def _of_iterator(items: Iterable[Any], name: Node, values: list[Any], caller: Caller) -> Any:
    """As in Rust, a closure runs only when its result is asked for."""
    call = caller.call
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
            numbers = sorted(items, key=lambda each: _number(plain(each), name))
            return option(*(numbers[:1] if name.text == "min" else numbers[-1:]))
        case "copied" | "cloned", []:
            return keep(map(plain, items))
        case "rev", [] if isinstance(items, Run):
            return Run(reversed(items))
        case "enumerate", []:
            return keep((Scalar(at, "usize"), each) for at, each in enumerate(items))
        case "zip", [list() | Iterator() as others]:
            pairs = (
                zip(items, others, strict=False) if isinstance(items, Run) else _zipped(items, others, name)
            )
            return (keep if isinstance(others, list) else iter)(pairs)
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
            return any(caller.equals(each, wanted, name) for each in items)
        case "sum" | "product", []:
            return _total(map(plain, items), name, caller.kind)
    raise name.unsupported(f"the method `{name.text}` of this array or iterator")


def _zipped(items: Iterable[Any], others: Iterable[Any], name: Node) -> Iterator[tuple[Any, Any]]:
    """Rust does not say whether it takes one more from the first iterator once the second has ended."""
    others = iter(others)
    for each in items:
        if not (taken := [*itertools.islice(others, 1)]):
            raise name.unsupported(
                "a `zip` whose first iterator is longer, and is borrowed or runs a closure,"
            )
        yield each, taken[0]


def _total(numbers: Iterator[Any], name: Node, kind: object) -> Any:
    """`sum` or `product`."""
    sign, unit = ("+", -0.0) if name.text == "sum" else ("*", 1.0)
    if (total := next(numbers, None)) is None:
        if kind not in list(scalars.KINDS):
            raise name.error(f"cannot infer the type of this `{name.text}`; write it in `::<...>`")
        return scalars.cast(Scalar(unit, "f64"), kind, name)
    if not isinstance(total, Scalar):
        raise name.unsupported(f"`{name.text}` of anything but numbers")
    return functools.reduce(lambda so_far, each: scalars.binary(sign, so_far, each, name), numbers, total)


def _number(value: Any, name: Node) -> Any:
    if not isinstance(value, Scalar):
        raise name.unsupported(f"`{name.text}` of anything but numbers")
    return value.number


def _of_option(place: Place, name: Node, values: list[Any], call: Callable[..., Any]) -> Any:
    receiver = place.get()
    held = list(receiver.fields.values())
    match name.text, values:
        case "is_some" | "is_none" | "is_ok", []:  # `try_into` gives an Option here
            return bool(held) != (name.text == "is_none")
        case "as_ref" | "copied" | "cloned", []:
            return option(*map(plain, held)) if held else receiver
        case "ok", []:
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
