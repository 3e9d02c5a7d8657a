"""Numbers and truths made of rolled loops' counters and runtime scalars, and Rust's operators on them.

An expression stands for every round at once. So it is made only where it gives what Rust would in each round;
anything else raises, and the loop is then read a round at a time.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import islice
from typing import Any, NamedTuple, NoReturn

from rngd_jit.errors import Location, located
from rngd_jit.isa import index
from rngd_jit.isa.index import Counter, Int, Truth
from rngd_jit.language import recorder
from rngd_jit.language.scalars import MAX_TERMS, RuntimeBool, RuntimeInt
from rngd_jit.rust import numeric, scalars
from rngd_jit.rust.scalars import Scalar
from rngd_jit.rust.syntax import Node, RustError

_SIGNS = {"+": "+", "-": "-", "*": "*", "/": "//", "%": "%"}


class Need(NamedTuple):
    """Something that the vendor's compiler takes only as a constant, and where it stands."""

    what: str
    location: Location
    is_bound: bool = False
    """Whether it decides where a loop ends. Then `#[unroll]` is no cure."""


class RoundsDiffer(Exception):
    """One body cannot stand for all rounds of the loops whose counters are in `causes`."""

    def __init__(self, *causes: Int | Truth, need: Need | None = None) -> None:
        self.counters = {part for each in causes for part in index.nodes(each) if isinstance(part, Counter)}
        self.scalars = sorted(set().union(*map(index.scalars_in, causes)))
        self.need = need
        self.location: Location | None = None
        """Of the innermost statement that it came from."""

    def refusal(self) -> RustError:
        """The error, where runtime scalars are the cause."""
        cause = f"the runtime scalar {' and '.join(f'`{name}`' for name in self.scalars)}"
        if self.need:
            remedy = "; loop over a constant range, and guard the work with `if`" * self.need.is_bound
            return RustError(
                f"{self.need.what} must be a constant, but it depends on {cause}{remedy}", self.need.location
            )
        return RustError(
            f"this depends on {cause} in a way that is not supported. A runtime scalar takes arithmetic, "
            "comparisons and `as`. It serves as a tile's start, as an index into an array of HBM tensors, "
            "and in an `if` that does not jump and that yields or assigns only integers, bools and "
            "tensors in HBM or DM",
            self.location,
        )


class TooManyTerms(RoundsDiffer):
    def refusal(self) -> RustError:
        return RustError(
            f"what this works out from the runtime scalar `{self.scalars[0]}` is past the limit of "
            f"{MAX_TERMS} numbers and operators; pass its result from the host, as another `HbmScalar`",
            self.location,
        )


class Varying(Scalar):
    """An integer or a `bool` that changes from round to round. To ask for its value raises `RoundsDiffer`."""

    __slots__ = ("expression",)
    expression: Any

    def __init__(self, expression: Int | Truth, kind: str | None) -> None:
        if next(islice(index.nodes(expression), MAX_TERMS, None), None) is not None:
            raise TooManyTerms(expression)
        for name, value in (("expression", expression), ("kind", kind)):
            object.__setattr__(self, name, value)

    def _refuse(self, *_: object) -> NoReturn:
        raise RoundsDiffer(self.expression)

    number = property(_refuse)
    __bool__ = __eq__ = __ne__ = __hash__ = _refuse


def constant(value: Any, what: str, node: Node, is_bound: bool = False) -> Any:
    """The value, where the vendor's compiler needs it to be the same in every round."""
    if isinstance(value, Varying):
        raise RoundsDiffer(value.expression, need=Need(what, node.location, is_bound))
    return value


def check_straight() -> None:
    """Comes before a change that cannot be undone, so that no rolled loop and no branch can make it."""
    if (active := recorder.active()) and (scope := active.levels[-1].scope):
        raise RoundsDiffer(scope[-1])


def as_start(value: Any) -> Any:
    """A tile's start, as the language takes it."""
    if not isinstance(value, Varying):
        return value
    active = recorder.current("a loop's counter")
    return RuntimeInt(active, active.levels[-1], _integers(value)[0])


def from_step(result: Any) -> Any:
    """What the language gave, with a runtime scalar as Rust holds it."""
    if isinstance(result, RuntimeBool):
        return Varying(result._read(), "bool")
    return Varying(scalar := result._read(), scalar.kind) if isinstance(result, RuntimeInt) else result


def progression(numbers: range, kind: str | None, counter: Counter) -> Scalar:
    """The number that each round takes from a range."""
    sign = "+" if numbers.step > 0 else "-"
    return Varying(index.arithmetic(sign, numbers.start, counter * abs(numbers.step)), kind)


def _causes(*values: Any) -> list[Any]:
    return [each.expression for each in values if isinstance(each, Varying)]


def _integers(*values: Any) -> list[Int]:
    found = [
        each.expression if isinstance(each, Varying) else each.number
        for each in values
        if isinstance(each, Scalar)
    ]
    if len(found) < len(values) or not all(isinstance(each, int | index.Expr) for each in found):
        raise RoundsDiffer(*_causes(*values))
    return found


def _require(condition: Truth, problem: str, node: Node) -> None:
    with located(node.location):
        recorder.require(condition, 0, lambda _: node.error(f"`{node.brief}` {problem}"))


def _integer(number: Int, kind: object, node: Node, problem: str = "overflows {}") -> Scalar:
    if kind is not None and not scalars.suits(0, kind):
        raise RoundsDiffer(number)
    name = None if kind is None else str(kind)
    low, high = scalars.limits(name or "i128")
    _require((number >= low) & (number <= high), problem.format(name or "i128"), node)
    return Scalar(number, name) if isinstance(number, int) else Varying(number, name)


def _truth(truth: Truth) -> Varying | bool:
    return truth if isinstance(truth, bool) else Varying(truth, "bool")


def _truths(*values: Any) -> list[Truth]:
    """Empty, unless all are truths."""
    found = [each.expression if isinstance(each, Varying) else each for each in values]
    return found if all(isinstance(each, bool | index.Condition) for each in found) else []


def binary(sign: str, left: Any, right: Any, node: Node) -> Any:
    if not isinstance(left, Varying) and not isinstance(right, Varying):
        return scalars.binary(sign, left, right, node)
    if sign in ("&", "|") and (truths := _truths(left, right)):
        return _truth(truths[0] & truths[1] if sign == "&" else truths[0] | truths[1])
    if sign in ("==", "!=", "^") and (truths := _truths(left, right)):
        differ = truths[0] & index.negated(truths[1]) | index.negated(truths[0]) & truths[1]
        return _truth(index.negated(differ) if sign == "==" else differ)
    (a, b), kind = _integers(left, right), left.kind or right.kind
    if (
        sign in ("<<", ">>")
        and isinstance(b, int)
        and left.kind in scalars.BITS
        and 0 <= b < scalars.limits(left.kind)[1].bit_length()
    ):
        return _integer(index.arithmetic("*" if sign == "<<" else "//", a, 1 << b), left.kind, node)
    if sign == "&" and right.kind in (None, kind):
        number, mask = (b, a) if isinstance(a, int) else (a, b)
        if isinstance(mask, int) and mask >= 0 and mask & (mask + 1) == 0:  # it keeps the low bits
            return _integer(index.arithmetic("%", number, mask + 1), kind, node)
    if right.kind not in (None, kind) or sign not in (*_SIGNS, *index.COMPARISONS):
        raise RoundsDiffer(a, b)
    if sign in index.COMPARISONS:
        return _truth(index.compare(sign, a, b))
    if sign in "/%":  # Rust rounds towards zero, and an index rounds down
        _require((a >= 0) & (b > 0), "divides by zero, or has a negative side", node)
    return _integer(index.arithmetic(_SIGNS[sign], a, b), kind, node)


def method(name: str, value: Scalar, arguments: list[Any], node: Node) -> Any:
    if not _causes(value, *arguments):
        return numeric.method(name, value, arguments, node)
    is_unsigned = str(value.kind).startswith("u")
    match name, _integers(value, *arguments):
        case "min" | "max", [a, b]:
            number = index.select(index.compare("<" if name == "min" else ">", a, b), a, b)
        case "clamp", [a, low, high]:
            _require(low <= high, "has a least value above its greatest", node)
            number = index.select(a < low, low, index.select(a > high, high, a))
        case "saturating_sub", [a, b] if is_unsigned:
            number = index.select(a > b, a - b, 0)
        case "div_ceil", [a, b] if is_unsigned:
            _require(b > 0, "divides by zero", node)
            number = index.arithmetic("//", a, b) + index.select(index.arithmetic("%", a, b) > 0, 1, 0)
        case _:
            raise RoundsDiffer(*_causes(value, *arguments))
    return _integer(number, value.kind or arguments[0].kind, node)


def unary(sign: str, value: Any, node: Node) -> Any:
    if not isinstance(value, Varying):
        return scalars.unary(sign, value, node)
    if sign == "!" and value.kind == "bool":
        return _truth(index.negated(value.expression))
    if sign == "!":
        raise RoundsDiffer(value.expression)
    return binary("-", Scalar(0), value, node)


def cast(value: Any, kind: object, node: Node) -> Scalar:
    if not isinstance(value, Varying):
        return scalars.cast(value, kind, node)
    is_truth = value.kind == "bool"
    number = index.select(value.expression, 1, 0) if is_truth else value.expression
    return _integer(
        number, kind or "", node, "would wrap around in {}, which is not emulated; guard it with `if`"
    )


def typed(value: Scalar, kind: str, node: Node) -> Scalar:
    """A number that had no type yet, as one of `kind`."""
    return cast(value, kind, node) if isinstance(value, Varying) else scalars.typed(value, kind, node)


def require_within(at: Varying, length: int, node: Node) -> None:
    (number,) = _integers(at)
    _require((number >= 0) & (number < length), f"is out of bounds: the length is {length}", node)


def merged(arms: Sequence[tuple[Truth, Any]], node: Node) -> Any:
    """The number or truth that the device chooses. The last condition is that no other holds."""
    value = arms[-1][1]
    for holds, then in reversed(arms[:-1]):
        if truths := _truths(then, value):
            first, second = truths
            value = _truth(holds | second if first is True else holds & first | index.negated(holds) & second)
            continue
        try:
            chosen = index.select(holds, *_integers(then, value))
        except RoundsDiffer:
            raise RoundsDiffer(holds) from None
        value = _integer(chosen, then.kind or value.kind, node)
    return value
