"""The shapes of what Rust's own library takes and gives, for all of it that a kernel may use."""

from __future__ import annotations

from typing import Any

from rngd_jit.rust import numeric, scalars
from rngd_jit.rust.shapes import FLOAT, INTEGER, Shape

# A signature has the arguments and then the result. `T` is the receiver's element, and `U` and `V` are free.
# "items" stands for anything that `for` can go through.
_Signature = tuple[Any, ...]
_ELEMENTS, _MAYBE, _TEST = ("iter", "T"), ("Option", "T"), ("fn", "T", "bool")


def _each(names: str, *signature: Any) -> dict[str, _Signature]:
    return dict.fromkeys(names.split(), signature)


_OF_SEQUENCES = {
    **_each("iter iter_mut into_iter", _ELEMENTS),
    **_each("len count", "usize"),
    **_each("is_empty", "bool"),
    **_each("contains", "T", "bool"),
    **_each("first last next min max", _MAYBE),
}
_METHODS: dict[object, dict[str, _Signature]] = {
    "array": {
        **_OF_SEQUENCES,
        **_each("as_slice each_ref each_mut to_vec", "Self"),
        **_each("get", "usize", _MAYBE),
        **_each("swap", "usize", "usize", "U"),
        **_each("chunks windows", "usize", ("iter", "Self")),
        **_each("fill", "T", "U"),
        **_each("map", ("fn", "T", "U"), ("array", "U")),
    },
    "iter": {
        **_OF_SEQUENCES,
        **_each("by_ref copied cloned rev", "Self"),
        **_each("step_by skip take", "usize", "Self"),
        **_each("filter take_while", _TEST, "Self"),
        **_each("all any", _TEST, "bool"),
        **_each("position", _TEST, ("Option", "usize")),
        **_each("enumerate", ("iter", ("tuple", "usize", "T"))),
        **_each("zip", ("items", "U"), ("iter", ("tuple", "T", "U"))),
        **_each("chain", ("items", "T"), "Self"),
        **_each("map", ("fn", "T", "U"), ("iter", "U")),
        **_each("fold", "U", ("fn", "U", "T", "U"), "U"),
        **_each("for_each", ("fn", "T", "U"), "V"),
        **_each("sum product", "T"),
    },
    "Option": {
        **_each("is_some is_none is_ok", "bool"),
        **_each("as_ref as_mut copied cloned ok take", "Self"),
        **_each("replace", "T", "Self"),
        **_each("unwrap", "T"),
        **_each("expect", "U", "T"),
        **_each("unwrap_or", "T", "T"),
        **_each("unwrap_or_else", ("fn", "T"), "T"),
        **_each("map", ("fn", "T", "U"), ("Option", "U")),
        **_each("map_or", "U", ("fn", "T", "U"), "U"),
    },
    "bool": {"then": (("fn", "U"), ("Option", "U")), "then_some": ("U", ("Option", "U"))},
}
_FUNCTIONS = {
    **_each("Some", "T", _MAYBE),
    **_each("drop forget", "T", "U"),
    **_each("swap", "T", "T", "U"),
    **_each("replace min max", "T", "T", "T"),
    **_each("size_of", "usize"),
    **_each("from_fn", ("fn", "usize", "T"), ("array", "T")),
}
NAMES = {name for methods in _METHODS.values() for name in methods}


def _built(written: Any, letters: dict[str, Shape]) -> Shape:
    if isinstance(written, tuple):
        return Shape(written[0], *(_built(each, letters) for each in written[1:]))
    return Shape(written) if written in scalars.KINDS else letters.setdefault(written, Shape())


def of_method(receiver: Shape, name: str) -> Shape | None:
    """A "fn" that does not take the receiver."""
    written: Any = _METHODS.get(receiver.head, {}).get(name)
    if name == "clone":
        written = ["Self"]
    elif receiver.head in (INTEGER, FLOAT) and name in ("min", "max", "clamp"):  # Rust refuses the others
        written = numeric.signature(name, "i32")
    elif receiver.head in scalars.KINDS and receiver.head != "bool":
        written = numeric.signature(name, str(receiver.head))
    letters = {"Self": receiver} | ({"T": receiver.parts[0]} if receiver.parts else {})
    return _built(("fn", *written), letters) if written else None


def of_function(owner: str, name: str, given: list[Shape]) -> Shape | None:
    """`owner` is a module, or a type of number. `given` is the turbofish."""
    if owner not in scalars.KINDS:
        letters = {"T": given[0]} if given else {}
        return _built(("fn", *_FUNCTIONS[name]), letters) if name in _FUNCTIONS else None
    written: Any = None if owner == "bool" else numeric.function_signature(name, owner)
    if name == "try_from":
        written = ["T", ("Option", "Self")]
    return _built(("fn", *written), {"Self": Shape(owner)}) if written else None


def converted(source: Shape, target: Shape) -> None:
    """`From`. It says what a literal is only where one type of its sort converts to the target."""
    source, target = source.root, target.root
    if (source.head, target.head) in ((INTEGER, "u8"), (INTEGER, "i8"), (FLOAT, "f32")):
        source.unify(target)
    elif target.head not in (*scalars.RUSTS_INTEGERS, *scalars.RUSTS_FLOATS):
        source.open()
        target.open()
