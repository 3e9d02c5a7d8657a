"""Gathers and scatters in stages: the table's rows, then the index, then the one step that moves them."""

from __future__ import annotations

from collections.abc import Callable
from typing import ClassVar, Generic, Self, TypeVar

import attrs

from rngd_jit.dtypes import DType
from rngd_jit.errors import ConstraintError, MappingError
from rngd_jit.isa.index import Int
from rngd_jit.isa.memory import Memory, View
from rngd_jit.language import indexed
from rngd_jit.language.checks import settle
from rngd_jit.language.recorder import Issuer, doubt, issuer
from rngd_jit.language.runs import locate
from rngd_jit.language.scalars import RuntimeInt, Whole, integer
from rngd_jit.language.scratchpad import check_one_list
from rngd_jit.language.space import Space, space
from rngd_jit.language.staging import domain_of
from rngd_jit.language.stored import Tensor, check_whole, held_in
from rngd_jit.language.traced import Traced
from rngd_jit.language.views import opened
from rngd_jit.mapping import Mapping, MappingLike, Padding, as_mapping, digits
from rngd_jit.mapping.notation import notation
from rngd_jit.mapping.terms import has_padding, same_cells

Dm = TypeVar("Dm", bound=Tensor)


@attrs.frozen(eq=False, repr=False)
class _Plan(Traced):
    _STEP: ClassVar[str]

    _table: Tensor
    indexed: Mapping
    """The part of the table's Element that numbers its rows."""
    payload: Mapping
    """What one row holds."""
    _index: View | None = attrs.field(default=None, kw_only=True)
    domain: Mapping | None = attrs.field(default=None, kw_only=True)
    """The entries of the index, once it has one."""

    @property
    def dtype(self) -> DType:
        """The table's type."""
        return self._table.dtype

    def by_byte_offsets(self, index: Tensor, domain: MappingLike | None = None) -> Self:
        """Takes an i32 index in HBM. An entry is a row's number times the bytes from one row to the next."""
        return self._with_index(index, Memory.HBM, domain, "by_byte_offsets")

    def by_positions(self, index: Tensor, domain: MappingLike | None = None) -> Self:
        """Takes an i32 index of row numbers, which lies in the scratchpad of each cluster's first PE.

        `domain` is its Element, after its Cluster if each cluster has a list of its own.
        """
        return self._with_index(index, Memory.SPM, domain, "by_positions")

    def _with_index(self, index: Tensor, memory: Memory, domain: MappingLike | None, step: str) -> Self:
        if self._index:
            raise ConstraintError(f"this {self._STEP} has its index already; leave out {step}")
        view, mappings = held_in(index, memory, f"the index of {step}"), index._type()[1]
        indexed.check_index(view, self._table._view, step)
        if memory is Memory.SPM:
            check_one_list(mappings["pe"], step)
        if any(has_padding(view.element.terms, kind) for kind in Padding):
            raise MappingError(
                f"the index of {step} has an entry at every position, but {index.element!r} has padding; "
                "move it to a tensor that has none"
            )
        rule = "it is the index's Element, after its Cluster if that names an axis"
        domain = settle(domain, domain_of(mappings), f"the Domain of {step}", rule)
        if shared := digits.missing(domain.terms, digits.missing(domain.terms, self.payload.terms)):
            doubt(
                f"both the Domain and the Payload of this {self._STEP} have {notation(shared)}. Here that is "
                "a batch, but the vendor's SDK may refuse it; make that axis part of Indexed, and add its "
                "offset to the index"
            )
        return attrs.evolve(self, index=view, domain=domain)

    def _picks(self, step: str) -> View:
        self._table._recorder.check_current(f"this {self._STEP}")
        if not self._index:
            raise ConstraintError(f"{step} needs an index first: call by_byte_offsets or by_positions")
        return self._index

    def _type(self) -> tuple[DType, dict[str, Mapping]]:
        dtype, table = self._table._type()
        domain = {} if self.domain is None else {"domain": self.domain}
        return dtype, {**table, "indexed": self.indexed, "payload": self.payload, **domain}

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.dtype} {self.payload!r} along {self.indexed!r}>"


@attrs.frozen(eq=False, repr=False)
class GatherPlan(_Plan, Generic[Dm]):
    """A gather that has not run yet."""

    _STEP: ClassVar[str] = "gather"

    _new: Callable[[Space, MappingLike], Dm]
    _prefix: Int | None = None

    def sparse_prefix(self, valid_length: Whole | RuntimeInt) -> Self:
        """Gathers only so many entries on each chip. The other rows of the result are undefined.

        A card may read on past them, so every entry must still pick a row.
        """
        if self._picks("sparse_prefix").buffer.memory is not Memory.HBM or self._prefix is not None:
            raise ConstraintError(
                "sparse_prefix comes once, straight after by_byte_offsets; an index in the scratchpad is "
                "always gathered whole"
            )
        return attrs.evolve(self, prefix=integer(valid_length, "the length of sparse_prefix"))

    def to_dm(self, ctx: Issuer, cluster: MappingLike, slice: MappingLike, element: MappingLike) -> Dm:
        """Loads the Payload for each entry of the Domain. The new mappings hold both, in any order."""
        index, (recorder, _) = self._picks("to_dm"), issuer(ctx, "to_dm", "tdma")
        table = self._table._view
        target = self._new(space(recorder.topology, self._table._type()[1]["chip"], cluster, slice), element)
        indexed.check_entries(index, target._view, "gather")
        indexed.gather(recorder, table, self.indexed, index, target._view, "gather", self._prefix)
        return target


@attrs.frozen(eq=False, repr=False)
class ScatterPlan(_Plan):
    """A scatter that has not run yet."""

    _STEP: ClassVar[str] = "scatter"

    def from_dm(self, ctx: Issuer, updates: Tensor) -> None:
        """Stores the Payload of each entry of the Domain. Of rows that collide, the last stays."""
        self._store(ctx, updates, "from_dm")
        check_whole("from_dm", updates=updates)

    def from_dm_view(self, ctx: Issuer, updates: Tensor) -> None:
        """`from_dm`, as Rust spells it for a view or a tile."""
        self._store(ctx, updates, "from_dm_view")

    def _store(self, ctx: Issuer, updates: Tensor, step: str) -> None:
        index, (recorder, _) = self._picks(step), issuer(ctx, step, "tdma")
        source, table = held_in(updates, Memory.DM, f"the updates of {step}"), self._table._view
        if not same_cells(opened((chip := updates._type()[1]["chip"]).terms), opened(table.space.terms)):
            raise MappingError(
                f"a chip scatters only into its own HBM, so the updates must have the table's Chip mapping, "
                f"{table.space!r}, not {chip!r}; move them with to_dm"
            )
        indexed.check_entries(index, source, "scatter")
        indexed.scatter(recorder, table, self.indexed, index, source, digits.digits(index.terms), "scatter")


def gather_plan(
    table: Tensor, rows: MappingLike, payload: MappingLike | None, new: Callable[[Space, MappingLike], Dm]
) -> GatherPlan[Dm]:
    rows = as_mapping(rows)
    rest = locate(table.element, rows, "the Indexed of gather").rest
    rule = f"it is the table, {table.element!r}, without {rows!r} and with all other padding"
    return GatherPlan(table, rows, settle(payload, rest, "the Payload of gather", rule), new)


def scatter_plan(table: Tensor, rows: MappingLike, payload: MappingLike | None) -> ScatterPlan:
    rows = as_mapping(rows)
    rest = locate(table.element, rows, "the Indexed of scatter").rest
    if not rows.terms:
        raise MappingError(f"the Indexed of scatter, {rows!r}, has only one row; store it with to_hbm_view")
    payload = Mapping(opened(rest.terms)) if payload is None else as_mapping(payload)
    if odd := digits.missing(payload.terms, rest.terms) + digits.missing(rest.terms, payload.terms):
        raise MappingError(
            f"the Payload of scatter holds what {rows!r} leaves of the table, {rest!r}, in any order and "
            f"with any padding, but {payload!r} differs in {notation(odd)}"
        )
    return ScatterPlan(table, rows, payload)
