"""Writes one step, with the views and the stream that lead to it, as a chain of calls."""

from __future__ import annotations

from typing import Any, NoReturn

import attrs

from rngd_jit.errors import ConstraintError, Location
from rngd_jit.isa.stages import Switch
from rngd_jit.isa.switch_config import CustomBroadcastConfig
from rngd_jit.language.scalars import integer
from rngd_jit.language.views import opened
from rngd_jit.mapping import Mapping, Padding, as_mapping, last_operation, m, pad, resize
from rngd_jit.mapping.tiling import narrowed
from rngd_jit.origin import blamed, variable_of
from rngd_jit.rust.writer import names, operands
from rngd_jit.rust.writer.layout import Link, Page
from rngd_jit.rust.writer.ownership import Ownership, is_stored, tensors_of
from rngd_jit.rust.writer.scope import Owner, Scope
from rngd_jit.rust.writer.types import SPACE, Slots, Types
from rngd_jit.sdk.calls import Call, form
from rngd_jit.sdk.spellings import misspelt
from rngd_jit.sdk.versions import V0_8, Sdk
from rngd_jit.source.effects import Fill, Flow
from rngd_jit.source.program import Statement, Step, Value

_BY_AXIS_NAME = ("begin_interleaved", "vector_intra_slice_unzip", "vector_intra_slice_reduce")
"""Their axis is a name, where other steps take a mapping."""


def location(step: Statement) -> Location | None:
    return blamed(step.stack).location if step.stack else None


def refuse(step: Step, message: str) -> NoReturn:
    raise ConstraintError(message, location(step))


@attrs.frozen
class Writing:
    """What all statements of a function share."""

    sdk: Sdk
    context: str
    """The name of the first parameter."""
    types: Types
    ownership: Ownership
    scope: Scope
    page: Page

    def form(self, step: Step) -> Call:
        receiver = step.operands.get("self", step.result)
        owner = receiver.kind if isinstance(receiver, Value) else ""
        if (call := form(owner, step.name, self.sdk)) is None:
            found = misspelt(owner, step.name, self.sdk)
            refuse(step, found.message if found else f"SDK {self.sdk} has no such `{step.name}`")
        return call


def _flits(time: Mapping, packet: Mapping, flit: int) -> Slots:
    """What `collect` gives, in the fetch's words: `K # 224 % 32`, where the normal form is `K = 32`."""
    if packet.size % flit:
        packet = pad(packet, packet.size + -packet.size % flit)
    if packet.size == flit:
        return {"time": time, "packet": packet}
    return {"time": m[time, packet / flit] if time.size > 1 else packet / flit, "packet": packet % flit}


def _as_spelled(mapping: Mapping, earlier: list[Mapping]) -> Mapping:
    """A derived mapping, with each digit such as `K = 32` as the stream's earlier mappings spell it."""
    if last_operation(mapping) or "=" not in str(mapping):
        return mapping
    known = {part.terms: part for each in earlier for part in _parts(each)}
    return m[tuple(known.get((term,), Mapping((term,))) for term in mapping.terms)]


def _parts(mapping: Mapping) -> list[Mapping]:
    sign, *operands = last_operation(mapping) or ("",)
    return [part for each in operands for part in _parts(each)] if sign == "," else [mapping]


class Chain:
    """Of one statement. The views that it needs are declared on the page ahead of it."""

    def __init__(self, writing: Writing, last: Step, position: int) -> None:
        self._writing, self._last, self._position = writing, last, position
        self._borrows: dict[int, bool] = {}
        self._queue = ""

    def call(self, step: Step) -> tuple[list[Link], Slots]:
        """The links up to a step's own, and the mappings that Rust then knows."""
        receiver, slots = step.operands.get("self"), Slots()
        if isinstance(receiver, str):
            self._queue, links = receiver, [Link(self._writing.context), Link(f".{receiver}")]
        elif not isinstance(receiver, Value):
            assert isinstance(step.result, Value)
            return [
                Link(f"{step.result.kind}::{self._writing.form(step).renamed or step.name}()", location(step))
            ], step.result.mappings
        elif not is_stored(receiver):
            links, slots = self.call(self._writing.ownership.derived[receiver.number])
        else:
            links, slots = self._receiver(step, receiver, self._writing.form(step).on.split())
        call, arguments = self._writing.form(step), []
        for word in call.values.split():
            how, _, name = word.replace("&mut:", "mut:").replace("&", "&:").rpartition(":")
            if word == "sub_on_main":
                arguments += [f"&mut {self._writing.context}.sub"] * (self._queue == "main")
            elif isinstance(given := step.operands.get(name), Value) and how:
                text, seen = self._tensor(step, given, how, slots if name == "rhs" else None)
                self._check_place(step, slots, seen)
                arguments.append(text)
                slots = slots or seen
            elif name in step.operands:
                arguments.append(self._plain(step, name, how))
        slots = self._result(step, call, slots)
        return [*links, self._link(step, call, slots, arguments)], slots

    def _result(self, step: Step, call: Call, inherited: Slots) -> Slots:
        """Rust takes the place from the receiver, unless a type argument gives another."""
        mappings = step.result.mappings if isinstance(step.result, Value) else {}
        if step.name == "collect" and "=" in str(mappings["packet"]):
            mappings = mappings | _flits(inherited["time"], inherited["packet"], mappings["packet"].size)
        earlier = [inherited[slot] for slot in ("time", "packet") if slot in inherited]
        mappings = {
            slot: own if slot in SPACE else _as_spelled(own, earlier) for slot, own in mappings.items()
        }
        kept = {*SPACE} - {*call.types.split()}
        return {slot: inherited.get(slot, own) if slot in kept else own for slot, own in mappings.items()}

    def _link(self, step: Step, call: Call, slots: Slots, arguments: list[str]) -> Link:
        wanted = call.types.split()
        is_declared = step is self._last and isinstance(step.result, Value)  # by its `let`
        is_inferred = step.name == "by_byte_offsets"  # from its index
        if is_inferred or all(
            slot in ("_", "_element") or (is_declared and slot in slots) for slot in wanted
        ):
            wanted = []
        types = ", ".join(self._type_argument(step, slot, slots) for slot in wanted)
        return Link(f".{step.name}{f'::<{types}>' * bool(types)}({', '.join(arguments)})", location(step))

    def _type_argument(self, step: Step, slot: str, slots: Slots) -> str:
        types, given = self._writing.types, step.operands.get(slot)
        if slot in slots:
            return types.mapping(slot, slots[slot], self._name_of(step))
        if slot == "dtype" and isinstance(step.result, Value):
            return step.result.dtype.name
        if slot == "length":
            return str(integer(given, slot))
        if slot == "_count":
            return str(next(len(each) for each in step.operands.values() if type(each) is tuple))
        if slot in ("_tile_time", "sliced"):
            whole = tensors_of(step)[0].mappings["time" if slot == "_tile_time" else "element"]
            one = narrowed(whole.terms, as_mapping(step.operands["axis"]).terms, 1)  # type: ignore[arg-type]
            return types.mapping(slot, Mapping(opened(one)))
        if slot.startswith("_"):
            return "_"
        mapping = as_mapping(given)  # type: ignore[arg-type]
        is_named = slot == "axis" and step.name in _BY_AXIS_NAME
        return types.axis(mapping.axes[0]) if is_named else types.mapping(slot, mapping)

    def _name_of(self, step: Step) -> str:
        return names.lower(variable_of(step.stack) or variable_of(self._last.stack), "")

    def _plain(self, step: Step, name: str, how: str) -> str:
        given: Any = step.operands[name]
        if name == "ctx":
            return f"&mut {self._writing.context}.{given}"
        if name in ("start", "valid_length"):
            given = int(given) if hasattr(given, "__index__") else given
            return self._writing.scope.indices.integer(given, "usize" if name == "start" else "i32")
        if name in ("int_width", "zero_point"):
            return str(int(given))
        if name.endswith(("pattern", "indices", "sources")):
            return f"{how.removeprefix('move')}[{', '.join(str(int(each)) for each in given)}]"
        if name.startswith("group") and step.name == "vector_fp_unary":
            return str(bool(given)).lower()
        for effect in self._last.effects:
            if isinstance(effect, Fill):
                given = effect.value
            elif isinstance(effect, Flow) and isinstance(given, CustomBroadcastConfig):
                (ring,) = (stage.ring for stage in effect.stages if isinstance(stage, Switch))
                given = attrs.evolve(given, ring_size=ring)
        return operands.operand(
            given, tensors_of(step)[0].dtype, lambda each: self._tensor(step, each, "&")[0]
        )

    def _receiver(self, step: Step, value: Value, forms: list[str]) -> tuple[list[Link], Slots]:
        is_whole = not self._writing.ownership.path(value)[1]
        is_moved = is_whole and "move" in forms
        if is_moved or (is_whole and "&" in forms) or not {"view", "view_mut"} & {*forms}:
            owner = self._whole(step, value, is_written=False)
            return [Link(owner.name)], owner.slots
        return self._view(value, is_written="view" not in forms, is_receiver=True)

    def _tensor(self, step: Step, value: Value, how: str, like: Slots | None = None) -> tuple[str, Slots]:
        """An argument. With `like`, it must have that very type."""
        if how in ("view", "view_mut"):
            links, slots = self._view(value, is_written=how == "view_mut")
            text = "".join(link.text for link in links)
            if like and str(slots["element"]) != str(like["element"]):
                wanted = ", ".join(self._writing.types.mapping(*each) for each in like.items())
                text = f"unsafe {{ {text}.reshape::<{wanted}>() }}"
            return text, slots
        owner = self._whole(step, value, is_written=how == "mut")
        return ("&mut " if how == "mut" else "&") * (owner.line is not None) + owner.name, owner.slots

    def _check_place(self, step: Step, stream: Slots, tensor: Slots) -> None:
        """Before 0.8 a commit, and always a contraction, wants the very same place on both sides."""
        is_held = step.name == "contract_outer" or (step.name == "commit_view" and self._writing.sdk < V0_8)
        levels = SPACE[:3] if is_held else SPACE[:2] * (step.name == "commit_view")
        if slot := next((each for each in levels if stream[each] != tensor[each]), None):
            refuse(
                step,
                f"in Rust the stream of this {step.name} has the {slot.title()} {stream[slot]!r} and its "
                f"tensor {tensor[slot]!r}, and SDK {self._writing.sdk} wants one type for both; work on "
                f"whole tensors here, and move the {slot}_tile with to_dm_view",
            )

    def _whole(self, step: Step, value: Value, is_written: bool) -> Owner:
        root, path = self._writing.ownership.path(value)
        if path:
            refuse(
                step,
                f"in Rust, `{step.name}` needs a whole tensor here, and this is a {path[-1].name} of one; "
                f"declare it in that shape, or copy it to a new tensor with to_{value.kind[:-6].lower()}",
            )
        return self._borrow(root, is_written)

    def _borrow(self, root: Value, is_written: bool) -> Owner:
        if (owner := self._writing.scope.owners.get(root.number)) is None:
            refuse(
                self._last,
                "this step uses a tensor from an earlier round of a loop, which the vendor's compiler cannot "
                "carry; make it before the loop and write into it, or put #[unroll] on the loop",
            )
        if root.number in self._borrows and (is_written or self._borrows[root.number]):
            refuse(
                self._last,
                f"this step reads one tile of `{owner.name}` and writes another, but Rust cannot borrow a "
                "tensor both ways at once; write to a second tensor, and copy that back",
            )
        self._borrows[root.number] = is_written
        owner.is_written |= is_written
        return owner

    def _view(self, value: Value, is_written: bool, is_receiver: bool = False) -> tuple[list[Link], Slots]:
        """A view that is an argument, or that its author named, gets a variable."""
        writing, (root, path) = self._writing, self._writing.ownership.path(value)
        owner, how = self._borrow(root, is_written), "view_mut" if is_written else "view"
        links, slots, has_holes = [Link(owner.name), Link(f".{how}()")], owner.slots, False
        for step in path:
            call = writing.form(step)
            if how not in call.on.split():
                refuse(
                    self._last,
                    f"SDK {writing.sdk} cannot write through `{step.name}`; write a whole tensor or a tile",
                )
            has_holes |= step.name.endswith("tile")
            slots = slots | {
                slot: _seen(step, slot, slots[slot], is_written, has_holes)
                for slot in call.types.split()
                if slot in slots
            }
            starts = [self._plain(step, "start", "")] if "start" in step.operands else []
            links.append(self._link(step, call, slots, starts))
            wanted = names.lower(variable_of(step.stack), "")
            if step.name == "reshape" or (step is path[-1] and (wanted or not is_receiver)):
                default = f"{names.lower(owner.name, 'tensor')}_{'tile' if has_holes else 'view'}"
                name = writing.scope.name(wanted or default, self._position - 0.5, self._position)
                mut = "mut " * (self._last.name == "memset" and step is path[-1])
                writing.page.chain(f"let {mut}{name} = ", links, is_unsafe=step.name == "reshape")
                links = [Link(name)]
        return links, slots


def _seen(step: Step, slot: str, before: Mapping, is_written: bool, has_holes: bool) -> Mapping:
    """A view's mapping. A tile's holes are `#{!}` to a writer, and plain padding to a reader."""
    value = step.result
    assert isinstance(value, Value) and value.cells
    declared, held = value.mappings[slot], value.cells.element
    if not has_holes:
        return declared
    if slot in SPACE:
        held = value.cells.space
        for level in reversed([each for each in SPACE if each in value.mappings]):
            held, own = held.split(value.mappings[level].size)
            if level == slot:
                held = own
                break
    wanted = held if is_written else Mapping(opened(held.terms))
    spellings = [declared] * (slot in step.operands) + _as_a_tile(step, before, is_written) + [declared]
    return next((each for each in spellings if each == wanted), wanted)


def _as_a_tile(step: Step, before: Mapping, is_written: bool) -> list[Mapping]:
    """The parent's own spelling, with the holes around the part that is cut."""
    if "index" not in step.operands:
        return []
    index, length = as_mapping(step.operands["index"]), int(step.operands["length"])  # type: ignore[arg-type, call-overload]
    kind = Padding.Bottom if is_written else Padding.Top
    cut = pad(resize(index, length) if length > 1 else 1, index.size, kind) if length < index.size else index

    def replaced(mapping: Mapping) -> Mapping:
        sign, *parts = last_operation(mapping) or ("",)
        return cut if mapping == index else m[tuple(map(replaced, parts))] if sign == "," else mapping

    return [replaced(before)]
