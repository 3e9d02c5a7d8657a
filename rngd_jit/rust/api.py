"""The vendor's API, as any release spells it, in terms of the language. It holds no hardware rule."""

from __future__ import annotations

import enum
import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any

from rngd_jit import language
from rngd_jit.dtypes import DType
from rngd_jit.errors import located
from rngd_jit.language import DmTensor, HbmTensor, SpmTensor, TrfTensor, VrfTensor
from rngd_jit.language.recorder import active, refuse_spelling
from rngd_jit.language.registers import BORROWS_SUB
from rngd_jit.language.stream import TuTensor
from rngd_jit.mapping import Mapping, Padding, m
from rngd_jit.origin import calling
from rngd_jit.rust import counters, older, scalars
from rngd_jit.rust.scalars import DTYPES, Scalar
from rngd_jit.rust.syntax import Node
from rngd_jit.rust.values import SLOTS, Compound, Record, Type, argument, constant_of, describe, known, plain
from rngd_jit.sdk import calls, spellings

QUEUES = ("main", "sub", "tdma", "pdma")
VIEWS = ("view", "view_mut")

# The language has defaults for these, where Rust has only what it can infer.
_NO_DEFAULT = {"commit", "commit_trim", "to_trf", "to_vrf"}
_TENSORS = {kind.__name__: kind for kind in (HbmTensor, DmTensor, SpmTensor, TrfTensor, VrfTensor)}
_STREAMS = (
    "Begin Fetch FetchChipLift FetchClusterLift FetchSliceLift "
    "FetchTableLookup FetchCast FetchZeroPointSub Switch Collect Contract Cast Transpose "
    "CommitTrim CommitCast VectorInit VectorFinal VectorInterSliceReduce VectorBranch VectorLogic VectorFxp "
    "VectorFxpToFp VectorNarrow VectorFp VectorIntraSliceReduce VectorFpDiv VectorWiden "
    "VectorFpToFxp VectorClip"
)
_OPAQUE_TYPES = (
    "TuContext DmaContext Address PaddingKind AllChips SomeChips Fresh Occupied CurrentBackend Cpu Npu "
    "Emulation NoStash WithStash VeOperandBuilder str PhantomData Range RangeInclusive GatherPlan "
    "ScatterPlan DmRedistributeView"
)
_SPACE = "chip cluster slice"
_STREAM_TYPES = {f"{stage}Tensor": f"_ dtype {_SPACE} time packet" for stage in _STREAMS.split()} | {
    "TuTensor": f"_ _ dtype {_SPACE} time packet",
    "VectorTensor": f"_ _ dtype {_SPACE} time packet",
    "VectorTensorPair": f"_ dtype _ {_SPACE} time packet",
    "ContractOuterTensor": f"_ _ _ {_SPACE} _ time packet",
    "ContractPacketTensor": f"_ _ {_SPACE} _ time packet",
    "ContractTimeTensor": f"_ _ {_SPACE} _ time packet",
}


def tensor_type(name: str, arguments: Sequence[Type]) -> Compound | None:
    """The type that the SDK calls `name`, if it is a tensor or a stream."""
    if head := _TENSORS.get(name.removesuffix("Mut").removesuffix("View")):
        return Compound(head, dict(zip(SLOTS[head], arguments, strict=False)))
    if name in _STREAM_TYPES:
        slots = zip(_STREAM_TYPES[name].split(), arguments, strict=False)
        return Compound(TuTensor, {slot: kind for slot, kind in slots if slot != "_"})
    return None


def read_arguments(name: str) -> list[bool] | None:
    """For each argument of a stream or of an opaque type, whether it matters. None for any other type."""
    if name in _STREAM_TYPES:
        return [slot != "_" for slot in _STREAM_TYPES[name].split()]
    return [] if is_opaque_type(name) else None


def constant(path: tuple[str, ...]) -> Any:
    """A variant or function such as `FxpBinaryOp::AddFxp`; None if the language has none."""
    if path[-1] == "Stash":
        return language.Stash
    if path[-2:-1] == ("PaddingKind",):
        return Padding.__members__.get(path[-1])
    if (spelling := "::".join(path[-2:])) in older.SPELLINGS:
        return older.SPELLINGS[spelling]
    owner, name = older.RENAMED.get(path[-2], path[-2]) if len(path) > 1 else "", path[-1]
    if owner not in language.__all__ or owner.endswith("Tensor") or name.startswith("_"):
        return None
    found = getattr(getattr(language, owner), name + "_" * (name in ("True", "False")), None)
    return found if _is_ours(found) else None


def check_spelling(name: str, node: Node, owner: str = "") -> None:
    """Holds a type's or a function's name to the release of the kernel that is being traced."""
    if (recorder := active()) and recorder.sdk:
        with located(node.location):
            refuse_spelling(spellings.misspelt(owner, name, recorder.sdk))


def variants(path: tuple[str, ...]) -> list[str]:
    """Those of the SDK's enum that a path names; none if it names anything else."""
    owner = getattr(language, path[-1], None) if path else None
    return list(owner.__members__) if isinstance(owner, enum.EnumType) else []


def _is_ours(value: object) -> bool:
    return str(getattr(value, "__module__", "")).startswith(
        ("rngd_jit.language", "rngd_jit.isa", older.__name__)
    )


def is_variant(value: object) -> bool:
    return isinstance(value, enum.Enum)


def integer_kind(name: str) -> str | None:
    """The type of the integers that a step takes, where its name says. Its floats are `f32`."""
    if name.endswith(("tile", "_at")):
        return "usize" if name.endswith("tile") else "u64"
    if name in ("vector_fxp_to_fp", "vector_fp_to_fxp"):
        return "u32"
    return "i32" if name.startswith("vector_") or name in ("fetch_zero_point_sub", "sparse_prefix") else None


def _lowered(value: Any, integer: str | None, node: Node) -> Any:
    """`integer` is the type that the SDK has for integers here, if that is known."""
    value = plain(value)
    if isinstance(value, Scalar):
        counters.constant(value, f"an argument of `{node.brief}`", node)
        if isinstance(value, scalars.Unsettled):
            is_float = scalars.BITS.keys().isdisjoint(value.readings)
            wanted = "f32" if is_float else integer
            value = scalars.typed(value, wanted, node) if wanted else value
        return value.number
    if isinstance(value, Record) and value.type.head == "Option":
        return _lowered(value.fields.get("0"), integer, node)
    if type(value) is tuple:
        return tuple(_lowered(each, integer, node) for each in value) or None
    return [_lowered(each, integer, node) for each in value] if isinstance(value, list) else value


@functools.cache
def _signature(function: Callable[..., Any]) -> inspect.Signature:
    return inspect.signature(function)


def call(function: Callable[..., Any], values: Sequence[Any], named: dict[str, Any], node: Node) -> Any:
    """Calls the language with Rust's values."""
    # A step's are lowered already. What is left makes an operand, or has sizes for fields.
    values = _lowered([*values], "i32", node)
    named = {key: _lowered(value, "usize", node) for key, value in named.items()}
    taken = [at for at, name in enumerate(_signature(function).parameters) if name in named]
    if taken and (extra := len(values) - taken[0]) > 0:
        raise node.error(f"`{node.brief}` is given {extra} more argument{'s' * (extra > 1)} than it takes")
    try:
        _signature(function).bind(*values, **named)
    except TypeError as error:
        raise node.error(f"`{node.brief}` has the wrong arguments: {error}") from None
    with located(node.location), calling(node.site):
        result = function(*values, **named)
    return () if result is None else result


def _checked(name: str, slot: str, kind: Type, node: Node) -> Any:
    given = DTYPES.get(kind) if slot == "dtype" and isinstance(kind, str) else kind
    given = constant_of(given, "usize", node)
    if not isinstance(given, {"dtype": DType, "length": int}.get(slot, Mapping)):
        raise node.error(f"{describe(kind)} cannot be the {slot} of `{name}`")
    return given


def _not_inferred(name: str, slot: str, node: Node) -> Exception:
    return node.error(
        f"cannot infer the {slot} of `{name}`; write it in `::<...>`, or give the result a type with `let`"
    )


def slots(kind: Compound, expected: Type, name: str, node: Node) -> dict[str, Any]:
    """Every argument of a tensor's type, as the language takes them."""
    found = {}
    for slot in SLOTS[kind.head]:
        if (given := argument(kind, slot) or argument(expected, slot)) is None:
            raise _not_inferred(name, slot, node)
        found[slot] = _checked(name, slot, given, node)
    return found


def whole_mapping(kind: Compound, node: Node) -> Mapping:
    """A tensor type's `Mapping`: all of its own, from the chip inwards."""
    return m[tuple(slots(kind, None, node.brief, node).values())[1:]]


def tensor_function(kind: Compound, name: str, expected: Type, node: Node) -> Any:
    """`new()`, `size()`, or `from_addr(address)`, whose address is ignored."""
    if name == "size" and kind.head is HbmTensor:
        return Scalar(slots(kind, None, name, node)["dtype"].nbytes(whole_mapping(kind, node).size), "usize")
    renamed = (each.renamed for each in calls.forms(kind.head.__name__, "new"))
    if name not in ("new", "from_addr", *renamed) or kind.head in (TuTensor, SpmTensor):
        raise node.unsupported(f"the function `{node.brief}`")
    check_spelling(name, node, kind.head.__name__)
    return call(kind.head.new, (), slots(kind, expected, name, node), node)


def has_steps(receiver: object) -> bool:
    return _is_ours(type(receiver))


def step(receiver: Any, node: Node, generics: Sequence[Type], values: list[Any], expected: Type) -> Any:
    """Calls the method that `node` names. `expected` is the result's type, as far as it is known."""
    if node.text.endswith(("tile", "sparse_prefix")):
        values = [counters.as_start(plain(each)) for each in values]
    integer = receiver.dtype.name if node.text == "memset" and isinstance(receiver, DmTensor) else None
    with located(node.location):
        name, values = older.step(node.text, _lowered(values, integer or integer_kind(node.text), node))
    owner, function = type(receiver).__name__, getattr(type(receiver), name, None)
    if name in spellings.UNRELEASED:
        raise node.error(spellings.unreleased(name))
    if name in spellings.UNRELEASED_ON.get(owner, ()):
        raise node.error(spellings.unreleased(f"{owner}::{name}"))
    if name != node.text:
        check_spelling(node.text, node)
    if name.startswith("_") or name in ("probe", "span", "new", "draw") or not inspect.isfunction(function):
        if isinstance(receiver, TuTensor) and (
            calls.is_listed(name) or name.startswith(("vector_", "commit"))
        ):
            with located(node.location):
                getattr(receiver, name)  # the language says which steps may follow
        raise node.unsupported(f"the method `{name}` of a {owner}")
    orders = [each.types.split() for each in calls.forms(owner, name)]
    order = next((each for each in orders if len(each) == len(generics)), None)
    if generics and order is None and any(orders):
        raise node.error(f"`{name}` takes {len(orders[0])} type arguments, not {len(generics)}")
    if generics and (recorder := active()) and recorder.sdk:
        with located(node.location):
            refuse_spelling(spellings.miscounted(owner, name, len(generics), recorder.sdk))
    given, named = dict(zip(order or (), map(known, generics), strict=False)), {}
    for slot in dict.fromkeys(slot for each in orders for slot in each if not slot.startswith("_")):
        kind = given[slot] if given.get(slot) is not None else argument(expected, slot)
        if kind is not None:
            named[slot] = _checked(name, slot, kind, node)
        elif name in _NO_DEFAULT or _signature(function).parameters[slot].default is inspect.Parameter.empty:
            raise _not_inferred(name, slot, node)
    if name in BORROWS_SUB and values:
        named["ctx"], *values = values
    return call(function, [receiver, *values], named, node)


def is_opaque_type(name: str) -> bool:
    """Whether this is a type of the SDK's, or of Rust's, that says nothing which inference needs."""
    is_listed = name in language.__all__ or name in older.TYPES or name in _OPAQUE_TYPES.split()
    return is_listed and not name.endswith("Tensor")


def queue(context: object, field: Node) -> Any:
    if not isinstance(context, language.Context):
        raise field.error(f"only the kernel's context has a field `{field.text}`")
    return getattr(context, field.text)
