"""A kernel's scalar parameters."""

from __future__ import annotations

from typing import Any, NoReturn

from rngd_jit.dtypes import DType
from rngd_jit.errors import ConstraintError
from rngd_jit.isa.index import Scalar, compare
from rngd_jit.isa.memory import View
from rngd_jit.language.recorder import Issuer, issuer
from rngd_jit.language.scalars import RuntimeBool, RuntimeInt
from rngd_jit.language.traced import Traced
from rngd_jit.mapping import Mapping
from rngd_jit.source.effects import ReadScalar


class HbmScalar(Traced):
    """A number that the host gives at each launch, to a parameter declared `Annotated[HbmScalar, i32]`."""

    def __init__(self, name: str, view: View) -> None:
        self._name, self._view = name, view

    @property
    def dtype(self) -> DType:
        """Its declared type."""
        return self._view.dtype

    def to_spm(self, ctx: Issuer) -> Any:
        """Loads it on `ctx.tdma`. An integer serves wherever a rolled loop's index does, and a `bool` is a
        condition for `ctx.when`."""
        recorder, _ = issuer(ctx, "to_spm", "tdma")
        self._made[0].check_current(f"the scalar {self._name}")
        recorder.emit(ReadScalar(self._name, self._view))
        value = Scalar(self._name, self.dtype.name)
        if value.kind == "bool":
            return RuntimeBool(recorder, recorder.levels[-1], compare("!=", value, 0))
        return RuntimeInt(recorder, recorder.levels[-1], value)

    def _type(self) -> tuple[DType, dict[str, Mapping]]:
        return self.dtype, {}

    def _refuse(self, *_: object) -> NoReturn:
        raise ConstraintError(
            f"the scalar {self._name} is still in HBM; load it with {self._name}.to_spm(ctx.tdma), and then "
            "use the result as a tile's start or in ctx.when"
        )

    __bool__ = __index__ = __eq__ = __ne__ = __lt__ = __le__ = __gt__ = __ge__ = _refuse
    __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = _refuse
    __floordiv__ = __rfloordiv__ = __mod__ = __rmod__ = __truediv__ = __neg__ = __pos__ = _refuse

    def __repr__(self) -> str:
        return f"<HbmScalar {self._name}>"
