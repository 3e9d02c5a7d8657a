"""Rewrites a source program in the steps that one release of the SDK has. Its effects stay as they are.

A step that has no other spelling is left alone, and the writer then says which releases have it.
"""

from __future__ import annotations

from collections.abc import Iterator
from itertools import count
from typing import Any

import attrs

from rngd_jit.language import staging
from rngd_jit.mapping import Mapping, as_mapping
from rngd_jit.rust.writer.ownership import tensors_of
from rngd_jit.sdk.versions import V0_7, V0_8, V0_9, Sdk
from rngd_jit.source.effects import Move
from rngd_jit.source.program import Block, If, Rounds, Source, Statement, Step, Value, has_effects, walk

_SWAP = (1, 0)


def respelled(source: Source, sdk: Sdk) -> Source:
    return attrs.evolve(source, body=_Respelling(source, sdk).block(source.body))


class _Respelling:
    def __init__(self, source: Source, sdk: Sdk) -> None:
        self._sdk, self._numbers = sdk, count(-1, -1)
        self._steps = [each for each in walk(source.body) if isinstance(each, Step)]
        self._makers = {
            each.result.number: each for each in self._steps[::-1] if isinstance(each.result, Value)
        }

    def block(self, block: Block) -> Block:
        """Without probes, and without the loops and branches that Rust would not keep."""
        made: list[Statement] = []
        for statement in block:
            if isinstance(statement, Step):
                if statement.name != "probe":
                    made += self._step(statement, made) if statement.effects else [statement]
            elif isinstance(statement, Rounds):
                bodies = tuple(map(self.block, statement.bodies))
                made += [each for body in bodies if not has_effects(body) for each in body]
                made += (
                    [statement._replace(bodies=kept)] if (kept := tuple(filter(has_effects, bodies))) else []
                )
            elif isinstance(statement, If) and isinstance(statement.condition, bool):
                made += self.block(statement.body * statement.condition)
            elif has_effects(body := self.block(statement.body)):
                made.append(statement._replace(body=body))
        return tuple(made)

    def _step(self, step: Step, before: list[Statement]) -> list[Step]:
        receiver = step.operands.get("self")
        kind = receiver.kind if isinstance(receiver, Value) else ""
        if step.name.startswith("dma_gather"):
            return list(self._gather(step))
        if step.name == "dma_scatter":
            return self._scatter(step)
        if kind in ("GatherPlan", "ScatterPlan"):
            return [self._from_plan(step, before)]
        if step.name.startswith(("parallel_copy", "asymmetric")):
            return [self._asymmetric(step)]
        if kind == "DmRedistributeView" or step.name.startswith("dm_"):
            return self._shuffle(step)
        return [step]

    def _staged(self, last: Step, kind: str, receiver: Any, *calls: tuple[str, dict[str, Any]]) -> list[Step]:
        """The calls of a plan. The last has the effects."""
        steps, mappings = [], receiver.mappings
        for name, operands in calls[:-1]:
            mappings = mappings | {slot: each for slot, each in operands.items() if isinstance(each, Mapping)}
            plan = Value(next(self._numbers), kind, receiver.dtype, mappings)
            steps.append(
                last._replace(name=name, operands={"self": receiver, **operands}, result=plan, effects=())
            )
            receiver = plan
        return [*steps, last._replace(name=calls[-1][0], operands={"self": receiver, **calls[-1][1]})]

    def _plan(self, last: Step) -> list[Step]:
        """The steps of the plan that this one runs, from the first."""
        steps = [last]
        while (receiver := _value(steps[0], "self")).kind.endswith(("Plan", "View")):
            steps.insert(0, self._makers[receiver.number])
        return steps

    def _gather(self, step: Step) -> Iterator[Step]:
        table, index, result = _value(step, "self"), _value(step, "index"), step.result
        assert isinstance(result, Value)
        if index.kind == "DmTensor" and self._sdk >= V0_8:
            (pe, element), staged = staging.spm_list(index.mappings), step.effects[0]
            assert isinstance(staged, Move)
            where = {slot: index.mappings[slot] for slot in ("chip", "cluster")}
            listed = Value(
                next(self._numbers),
                "SpmTensor",
                index.dtype,
                where | {"pe": pe, "element": element},
                staged.target,
            )
            stack = tuple(site._replace(variable="positions") for site in step.stack)
            yield Step("to_spm", {"self": index, "ctx": "tdma"}, listed, (staged,), stack, step.regions)
            index, step = (
                listed,
                step._replace(operands=step.operands | {"index": listed}, effects=step.effects[1:]),
            )
        if self._sdk < V0_9:
            yield step
            return
        indexed, payload, domain = staging.staged_gather(table.mappings, index.mappings, result.mappings)
        by = "by_positions" if index.kind == "SpmTensor" else "by_byte_offsets"
        calls = ("gather", {"indexed": indexed, "payload": payload}), (by, {"index": index, "domain": domain})
        yield from self._staged(step, "GatherPlan", table, *calls, ("to_dm", {"ctx": "tdma"}))

    def _scatter(self, step: Step) -> list[Step]:
        updates, index, table = (_value(step, name) for name in ("self", "index", "output"))
        given: Any = step.operands.get("key")
        key = (
            as_mapping(given)
            if given is not None
            else Mapping(staging.scatter_key(table.mappings, index.mappings, None))
        )
        if self._sdk < V0_9:
            return [step._replace(operands=step.operands | {"key": key})]
        indexed, payload, domain = staging.staged_scatter(
            table.mappings, index.mappings, updates.mappings, key
        )
        return self._staged(
            step,
            "ScatterPlan",
            table,
            ("scatter", {"indexed": indexed, "payload": payload}),
            ("by_byte_offsets", {"index": index, "domain": domain}),
            ("from_dm_view", {"ctx": "tdma", "updates": updates}),
        )

    def _from_plan(self, step: Step, before: list[Statement]) -> Step:
        first, by, *rest = self._plan(step)
        table, index = _value(first, "self"), _value(by, "index")
        if self._sdk < V0_9 and len(rest) == 1:
            if by.name == "by_byte_offsets" and first.name == "scatter":
                operands = {"self": step.operands["updates"], "index": index, "output": table}
                return step._replace(
                    name="dma_scatter", operands=operands | {"key": index.mappings["element"]}
                )
            if by.name == "by_byte_offsets":
                return step._replace(name="dma_gather_scaled", operands={"self": table, "index": index})
            if first.name == "gather":
                step = step._replace(name="dma_gather_unscaled", operands={"self": table, "index": index})
                return step if self._sdk == V0_8 else self._unstaged(step, index, before)
        # `from_dm` would take the updates over.
        return step._replace(name="from_dm_view") if step.name == "from_dm" else step

    def _unstaged(self, gather: Step, index: Value, before: list[Statement]) -> Step:
        """Before 0.8 the gather itself takes its index to the scratchpad, and so must be its only reader."""
        staged = self._makers[index.number]
        readers = sum(each.number == index.number for step in self._steps for each in tensors_of(step))
        at = next((at for at, each in enumerate(before) if each is staged), None)
        if at is None or readers > 1 or _writes(tuple(before[at + 1 :]), _value(staged, "self")):
            return gather
        del before[at]
        operands = gather.operands | {"index": staged.operands["self"]}
        return gather._replace(operands=operands, effects=staged.effects + gather.effects)

    def _asymmetric(self, step: Step) -> Step:
        level, is_old = "chip" if "chip" in step.name else "cluster", step.name.startswith("parallel")
        tensor = step.operands["tensor" if is_old else "self"]
        if self._sdk >= V0_8:
            name, operands = f"asymmetric_{level}_slice", {"self": tensor, "ctx": "sub"}
        else:
            name, operands = f"parallel_copy_{level}_slice", {"self": "sub", "tensor": tensor}
        kept = {key: step.operands[key] for key in ("slice_indices", "axis")}
        return step._replace(name=name, operands=operands | kept)

    def _shuffle(self, step: Step) -> list[Step]:
        first, *rest = self._plan(step)
        tensor, pattern = _value(first, "self"), first.operands.get("shuffle_pattern", _SWAP)
        if first.name.endswith("slice") or [each.name for each in rest] not in ([], ["to_dm"]):
            return [step]
        is_of_chips = "chip" in first.name
        if not is_of_chips and pattern != _SWAP:
            return [step]
        if self._sdk >= V0_8:
            plan = ("chip_shuffle", {"shuffle_pattern": pattern}) if is_of_chips else ("cluster_swap", {})
            return self._staged(step, "DmRedistributeView", tensor, plan, ("to_dm", {"ctx": "tdma"}))
        name = "chip_shuffle" if is_of_chips else "cluster_swap" if self._sdk == V0_7 else "cluster_shuffle"
        return [
            step._replace(
                name=f"dm_{name}", operands={"self": tensor, "ctx": "tdma", "shuffle_pattern": pattern}
            )
        ]


def _value(step: Step, name: str) -> Value:
    value = step.operands[name]
    assert isinstance(value, Value)
    return value


def _writes(block: Block, tensor: Value) -> bool:
    effects = (effect for each in walk(block) if isinstance(each, Step) for effect in each.effects)
    targets = (getattr(effect, "target", None) for effect in effects)
    return any(target and tensor.cells and target.buffer is tensor.cells.buffer for target in targets)
