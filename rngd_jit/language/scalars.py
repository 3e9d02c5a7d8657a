"""A loop's index and runtime scalars, as a kernel's author holds them."""

from __future__ import annotations

from collections.abc import Callable
from itertools import islice
from typing import Any, NoReturn, TypeAlias

import numpy as np

from rngd_jit.errors import ConstraintError
from rngd_jit.isa import index
from rngd_jit.isa.index import Int, Truth
from rngd_jit.language.recorder import Level, Recorder, Result, require

Whole: TypeAlias = int | np.integer[Any]
"""An integer that is known while tracing, Python's or NumPy's."""
Real: TypeAlias = float | np.number[Any]
"""What authors may give for a number that is known while tracing."""

MAX_TERMS = 256
"""The numbers and operators in one expression."""


class _OnDevice(Result):
    """`level` is the innermost one whose index or scalar it is made of."""

    __array_ufunc__ = None  # so that NumPy's integers leave the arithmetic to it

    def __init__(self, recorder: Recorder, level: Level, value: Any) -> None:
        if next(islice(index.nodes(value), MAX_TERMS, None), None) is not None:
            raise ConstraintError(f"an expression of indices has at most {MAX_TERMS} numbers and operators")
        self._recorder, self._level, self._value = recorder, level, value

    def _adopt(self, recorder: Recorder) -> Any:
        return self._value

    def _as_operand(self, recorder: Recorder) -> Any:
        return self._read()

    def _read(self) -> Any:
        self._recorder.check_current("this index or runtime scalar")
        self._level.check_open("index or runtime scalar")
        return self._value

    def _shared_level(self, other: object) -> Level:
        levels = (each._level for each in (self, other) if isinstance(each, _OnDevice))
        return max(levels, key=lambda level: len(level.scope))

    def _refuse(self, *_: object) -> NoReturn:
        raise ConstraintError(
            f"Python needs the value of `{self._value}` here, but only the device knows a rolled loop's "
            "index or a runtime scalar. Unroll the loop with range to get plain numbers, or branch with "
            "ctx.when"
        )

    __bool__ = __index__ = __int__ = __float__ = __hash__ = __format__ = _refuse
    __round__ = __trunc__ = __array__ = _refuse

    def __repr__(self) -> str:
        return f"<{self._value}, known only on the device: unroll with range, or branch with ctx.when>"


class RuntimeBool(_OnDevice):
    """A comparison, for `ctx.when`. Join comparisons with `&` and `|`, and negate one with `~`."""

    def __and__(self, other: RuntimeBool | bool) -> RuntimeBool:
        return RuntimeBool(
            self._recorder, self._shared_level(other), self._read() & truth(other, "each side of &")
        )

    def __or__(self, other: RuntimeBool | bool) -> RuntimeBool:
        return RuntimeBool(
            self._recorder, self._shared_level(other), self._read() | truth(other, "each side of |")
        )

    __rand__, __ror__ = __and__, __or__

    def __invert__(self) -> RuntimeBool:
        return RuntimeBool(self._recorder, self._level, index.negated(self._read()))

    def _not_a_number(self, *_: object) -> NoReturn:
        raise ConstraintError(
            f"the comparison `{self._value}` is decided on the device, and takes only & | and ~; branch on "
            "it with ctx.when, or unroll the loop with range"
        )

    __eq__ = __ne__ = __hash__ = _OnDevice._refuse
    __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __neg__ = _not_a_number
    __floordiv__ = __rfloordiv__ = __mod__ = __rmod__ = __xor__ = __rxor__ = _not_a_number
    __lt__ = __le__ = __gt__ = __ge__ = _not_a_number


_Arithmetic = Callable[["RuntimeInt", "RuntimeInt | Whole"], "RuntimeInt"]
_Comparison = Callable[["RuntimeInt", object], RuntimeBool]


def _arithmetic(sign: str) -> tuple[_Arithmetic, _Arithmetic]:
    """The operator, and its reflection."""

    def apply(self: RuntimeInt, other: RuntimeInt | Whole, reflected: bool = False) -> RuntimeInt:
        left, right = (
            self._read(),
            integer(other, f"each side of {sign} with a loop's index or a runtime scalar"),
        )
        left, right = (right, left) if reflected else (left, right)
        if sign in ("//", "%"):
            require(
                index.compare("!=", right, 0), right, lambda _: ConstraintError(f"{sign} divides by zero")
            )
        return RuntimeInt(self._recorder, self._shared_level(other), index.arithmetic(sign, left, right))

    return apply, lambda self, other: apply(self, other, reflected=True)


def _comparison(sign: str) -> _Comparison:
    def apply(self: RuntimeInt, other: object) -> RuntimeBool:
        right = integer(other, "what a loop's index or a runtime scalar is compared with")
        return RuntimeBool(
            self._recorder, self._shared_level(other), index.compare(sign, self._read(), right)
        )

    return apply


class RuntimeInt(_OnDevice):
    """An integer that the device works out. It serves as a tile's start, and its comparisons as guards."""

    __add__, __radd__ = _arithmetic("+")
    __sub__, __rsub__ = _arithmetic("-")
    __mul__, __rmul__ = _arithmetic("*")
    __floordiv__, __rfloordiv__ = _arithmetic("//")
    __mod__, __rmod__ = _arithmetic("%")
    __lt__, __le__, __gt__, __ge__ = map(_comparison, ("<", "<=", ">", ">="))
    __eq__, __ne__ = map(_comparison, ("==", "!="))  # type: ignore[assignment]
    __hash__ = _OnDevice._refuse

    def __neg__(self) -> RuntimeInt:
        return self * -1

    def __pos__(self) -> RuntimeInt:
        return self

    def _unknown_operator(self, *_: object) -> NoReturn:
        raise ConstraintError(
            "a loop's index or a runtime scalar takes only + - * // % and comparisons, which go in brackets "
            "beside & and |; for anything else, unroll the loop with range or branch with ctx.when"
        )

    __truediv__ = __rtruediv__ = __pow__ = __rpow__ = __divmod__ = __rdivmod__ = _unknown_operator
    __lshift__ = __rlshift__ = __rshift__ = __rrshift__ = __abs__ = __invert__ = _unknown_operator
    __and__ = __rand__ = __or__ = __ror__ = __xor__ = __rxor__ = _unknown_operator


def integer(value: object, what: str) -> Int:
    """A whole number of Python's or of the device's."""
    if type(value) is int:
        return value
    if isinstance(value, RuntimeInt):
        read: Int = value._read()
        return read
    if isinstance(value, bool) or not hasattr(value, "__index__") or getattr(value, "shape", None):
        raise ConstraintError(f"{what} must be a whole number, not {value!r}")
    return int(value.__index__())


def truth(value: object, what: str) -> Truth:
    if isinstance(value, RuntimeBool):
        read: Truth = value._read()
        return read
    if type(value).__name__ != "bool":  # Python's or NumPy's
        raise ConstraintError(f"{what} must be a comparison, such as `index < count`, not {value!r}")
    return bool(value)
