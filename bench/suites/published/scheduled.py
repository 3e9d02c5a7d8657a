"""Single instructions from schedules that we made with the vendor's production compiler.

`scheduled.jsonl` has one to a line: the `schedule` that it is from, its `position` there and its `cycles`;
its tensors, each as its mappings, so one for HBM and three for DM; and for a pass its `steps`. The
instructions of a third of the schedules, chosen by name before any was read, are not `fitted`.
"""

import json
from functools import partial, reduce
from importlib.resources import files
from typing import Any

import rngd_jit
from rngd_jit import Context, DmTensor, HbmTensor, Kernel, Mapping, TrfTensor, axes, device, i32, m, pad

from .figure import Figure, SpanReading

Row = dict[str, Any]

_SPAN_KINDS = {"main": "pass", "sub": "pass", "pcopy": "copy", "hbm_copy": "copy", "cluster_swap": "copy"}


class _Builder:
    """Issues one row's instruction."""

    def __init__(self, row: Row) -> None:
        self.row, self.axes, self.dtype = row, axes(**row["axes"]), getattr(rngd_jit, row["dtype"])

    def mapping(self, text: str) -> Mapping:
        return next((axis for axis in self.axes if axis.name == text), None) or Mapping.parse(
            text, *self.axes
        )

    def tensor(self, side: str) -> Any:
        *space, element = map(self.mapping, self.row[side])
        if space:
            whole_words = pad(element, element.size + -element.size % self.dtype.elements(8))
            return DmTensor.new(self.dtype, space[0], space[1], whole_words).unpad(element)
        if not (offset := self.row.get(f"{side}_offset")):
            return HbmTensor.new(self.dtype, element)
        (whole,) = axes(Whole=offset + element.size)
        return (
            HbmTensor.new(self.dtype, whole)
            .tile(offset, whole, element.size)
            .reshape(pad(element, whole.size))
        )

    def argument(self, given: Any) -> Any:
        """A string is a mapping. An object is a tensor in the TRF, or names one of the language's values."""
        if not isinstance(given, dict):
            return self.mapping(given) if isinstance(given, str) else given
        if "trf" in given:
            return TrfTensor.new(self.dtype, *map(self.mapping, given["trf"]))
        named: Any = reduce(getattr, given["name"].split("."), rngd_jit)
        return named(**given["with"]) if "with" in given else named

    def issue(self, ctx: Context) -> None:
        source = self.tensor("source")
        match self.row["kind"]:
            case "main" | "sub":
                self._stream(getattr(ctx, self.row["kind"]), source)
            case "gather":
                index = HbmTensor.new(i32, m[self.mapping(self.row["index"])])
                source.dma_gather_scaled(index, *map(self.mapping, self.row["target"]))
            case "cluster_swap":
                source.dm_cluster_shuffle(ctx.tdma, [1, 0])
            case "pcopy":
                source.to_dm_view_pcopy(ctx.sub, self.tensor("target"))
            case "load":
                source.to_dm_view(ctx.tdma, self.tensor("target"))
            case _:
                source.to_hbm_view(ctx.tdma, self.tensor("target"))

    def _stream(self, queue: Any, source: DmTensor) -> None:
        if axis := self.row.get("interleave"):
            stream = queue.begin_interleaved(source, self.tensor("source"), self.mapping(axis))
        else:
            stream = queue.begin(source)
        for step, *arguments in self.row["steps"]:
            stream = getattr(stream, step)(*map(self.argument, arguments))


def _kernel(row: Row) -> Kernel:
    @device()
    def instruction(ctx: Context) -> None:
        _Builder(row).issue(ctx)

    return instruction


def _figure(row: Row) -> Figure:
    last = row.get("steps", [[""]])[-1][0]
    kind: Any = last if last in ("to_trf", "to_vrf") else _SPAN_KINDS.get(row["kind"], row["kind"])
    name = f"{row['kind']} {row['position']} of schedule {row['schedule']}"
    return Figure(name, "V", row["cycles"], partial(_kernel, row), SpanReading(kind), row["fitted"])


def figures() -> list[Figure]:
    lines = files(__package__).joinpath("scheduled.jsonl").read_text(encoding="utf-8").splitlines()
    return [_figure(json.loads(line)) for line in lines]
