"""Choices that the device makes: the arms of an `if`, and an array's element at a runtime index.

A chosen number is an expression. A chosen tensor is a `Chosen`, and a step on it is taken under a branch for
each tensor that it may be. One that an arm has made does not outlive the arm, so it is copied out.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import attrs

from rngd_jit.errors import holding_warnings, located
from rngd_jit.isa import index
from rngd_jit.isa.index import Truth
from rngd_jit.language import DmTensor, HbmScalar, HbmTensor
from rngd_jit.language.recorder import Issuer, Level, Recorder, current
from rngd_jit.language.tensors import Movable
from rngd_jit.origin import Stack, calling
from rngd_jit.rust import api, counters, frames
from rngd_jit.rust.counters import RoundsDiffer, Varying
from rngd_jit.rust.syntax import Node
from rngd_jit.rust.values import SLOTS, Chosen, Place, Record, Unassigned, plain
from rngd_jit.source.program import If, has_effects

_Arms = Sequence[tuple[Truth, Any]]
"""Exactly one of the conditions holds."""
_Path = tuple[object, ...]
_WHAT = "a choice that the device makes"


def stack_at(node: Node, recorder: Recorder) -> Stack:
    with calling(node.site):
        return recorder.stack()


@contextmanager
def _guarded(condition: Truth, node: Node) -> Iterator[Level]:
    recorder = current(_WHAT)
    with located(node.location):
        level = recorder.open(condition)
    try:
        yield level
    finally:
        recorder.abandon(level)
    if level.statements:
        recorder.append(If(condition, tuple(level.statements), stack_at(node, recorder), recorder.regions))


@contextmanager
def rehearsal(condition: Truth, node: Node) -> Iterator[Level]:
    """What is read inside leaves no step, no warning and no changed variable."""
    recorder, arm = current(_WHAT), frames.Arm()
    before = recorder.checkpoint()
    try:
        with holding_warnings(), frames.inside(arm), _guarded(condition, node) as level:
            try:
                yield level
            finally:
                level.statements.clear()
    finally:
        arm.undo()
        recorder.rewind(before)


def chosen(arms: _Arms, node: Node) -> Any:
    """Records each arm, which is a function. Gives their value, and assigns what they have assigned."""
    is_for_launch = any(index.scalars_in(condition) for condition, _ in arms)
    outcomes, copies = [], dict[_Path, Any]()
    for condition, run in arms:
        arm, first_buffer = frames.Arm(), current(_WHAT).buffers
        with _guarded(condition, node) as level:
            try:
                with frames.inside(arm):
                    value = run()
            finally:
                changed = arm.undo()
            outcome: dict[Any, Any] = {None: value, **changed}
            if is_for_launch:  # otherwise the loop is read a round at a time, and nothing is copied
                leave = partial(_left, level, first_buffer, copies, node)
                outcome = {key: _mapped(each, leave, (key,)) for key, each in outcome.items()}
        outcomes.append((condition, outcome))
    variables = dict.fromkeys(key for _, outcome in outcomes for key in outcome)
    joined = {
        key: _joined([(when, each.get(key, key and key.value)) for when, each in outcomes], node, copies)
        for key in variables
    }
    for variable in filter(None, joined):
        variable.set(joined[variable])
    return joined[None]


def element(array: list[Any], at: Varying, node: Node) -> Any:
    """The one at an index that a runtime scalar has a say in."""
    counters.require_within(at, len(array), node)
    return _joined([(index.compare("==", at.expression, n), each) for n, each in enumerate(array)], node, {})


def _mapped(value: Any, change: Callable[[Any, _Path], Any], path: _Path) -> Any:
    """With `change` applied to whatever is no tuple, array or struct."""
    if isinstance(value, Record):
        fields = {name: _mapped(each, change, (*path, name)) for name, each in value.fields.items()}
        return (
            value if _are_same(fields.values(), value.fields.values()) else attrs.evolve(value, fields=fields)
        )
    if type(value) in (list, tuple):
        parts = type(value)(_mapped(each, change, (*path, at)) for at, each in enumerate(value))
        return value if _are_same(parts, value) else parts
    return change(value, path)


def _are_same(these: Any, those: Any) -> bool:
    return all(one is other for one, other in zip(these, those, strict=True))


def _left(
    level: Level, first_buffer: int, copies: dict[_Path, Any], node: Node, value: Any, path: _Path
) -> Any:
    """A value as it can be used after the arm that is about to end."""
    held = plain(value)
    made = [each for _, each in _tensors(True, held) if isinstance(each, Movable) and each._made[1] is level]
    if not made:
        return value
    if any(each._view.buffer.number < first_buffer for each in made):
        raise node.error(
            "an `if` on a runtime scalar cannot yield a tile or another view that it has taken; let it yield "
            "the start or the whole tensor, and take the view afterwards"
        )
    if path not in copies:
        levels = current(_WHAT).levels
        levels.pop()  # the copy is made before the branch
        try:
            copies[path] = _new(made[0], node)
        finally:
            levels.append(level)
    _copy(held, copies[path], node)
    return copies[path]


def _joined(arms: _Arms, node: Node, copies: dict[_Path, Any]) -> Any:
    conditions, values = zip(*arms, strict=True)
    first = values[0]
    if all(each is first for each in values):
        return first
    if unassigned := [each for each in values if isinstance(each, Unassigned)]:
        return unassigned[0]

    def parts(groups: Sequence[Any]) -> list[Any]:
        return [
            _joined([*zip(conditions, each, strict=True)], node, copies) for each in zip(*groups, strict=True)
        ]

    if type(first) in (list, tuple) and all(
        type(each) is type(first) and len(each) == len(first) for each in values
    ):
        return type(first)(parts(values))
    if all(isinstance(each, Record) and each.name == first.name for each in values):
        fields = parts([each.fields.values() for each in values])
        return attrs.evolve(first, fields=dict(zip(first.fields, fields, strict=True)))
    if not all(isinstance(plain(each), Movable | HbmScalar | Chosen) for each in values):
        return counters.merged(arms, node)
    if not any(map(index.scalars_in, conditions)):
        raise RoundsDiffer(*conditions)
    if target := [each for each in values if any(each is copy for copy in copies.values())]:
        _copy(
            Chosen((*(arm for when, each in arms if each is not target[0] for arm in _tensors(when, each)),)),
            target[0],
            node,
        )
        return target[0]
    either = Chosen((*(arm for when, each in arms for arm in _tensors(when, each)),))
    return unassignable(either, conditions[0]) if isinstance(first, Place) else either


def unassignable(value: Any, cause: Any) -> Place:
    """A `&mut` to what the device chooses. Steps may write its tensors, but nothing can replace them."""

    def refuse(_: Any) -> None:
        raise RoundsDiffer(cause)

    return Place(lambda: value, refuse)


def _tensors(condition: Truth, value: Any) -> _Arms:
    if isinstance(value := plain(value), Chosen):
        return [(condition & when, each) for when, each in value.arms]
    return [(condition, value)]


def _new(like: Movable, node: Node) -> Any:
    kind = type(like)
    if kind not in (HbmTensor, DmTensor):
        raise node.unsupported(f"a choice by a runtime scalar between tensors of the kind {kind.__name__}")
    return api.call(getattr(kind, "new"), (), {slot: getattr(like, slot) for slot in SLOTS[kind]}, node)  # noqa: B009


def _copy(source: Any, target: Any, node: Node, dma: Any = None) -> None:
    if isinstance(source, Chosen):
        for condition, each in source.arms:
            with _guarded(condition, node):
                _copy(each, target, node, dma)
    else:
        step = type(source).to_dm_view if isinstance(target, DmTensor) else type(source).to_hbm_view
        api.call(step, [source, dma or Issuer(current(_WHAT), "tdma"), target], {}, node)


def settled(value: Any, node: Node) -> Any:
    """With a copy in place of each `Chosen`, for what takes only one tensor."""

    def settle(each: Any, _: _Path) -> Any:
        if not isinstance(held := plain(each), Chosen):
            return each
        _copy(held, copy := _new(held.sample, node), node)
        return copy

    return _mapped(value, settle, ())


def stepped(step: Callable[[list[Any]], Any], operands: list[Any], node: Node) -> Any:
    """Takes the step that `node` names. Any of its operands, from the receiver on, may be a `Chosen`."""
    at = next((at for at, each in enumerate(operands) if isinstance(plain(each), Chosen)), None)
    if at is None:
        return step(operands)
    if node.text.startswith("begin"):
        return step(settled(operands, node))
    either: Chosen = plain(operands[at])
    arms = [
        (when, partial(stepped, step, [*operands[:at], each, *operands[at + 1 :]], node))
        for when, each in either.arms
    ]
    with rehearsal(arms[0][0], node) as level:
        result = arms[0][1]()
        is_work = has_effects(tuple(level.statements))
    if not is_work:
        return Chosen((*(arm for when, run in arms for arm in _tensors(when, run())),))
    if node.text in ("to_dm", "to_hbm") and type(either.sample) in (HbmTensor, DmTensor) and at == 0:
        _copy(either, result := _new(result, node), node, plain(operands[1]))
        return result
    return chosen(arms, node)
