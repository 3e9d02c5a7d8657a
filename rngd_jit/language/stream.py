"""A pass while it is being written, and the base of the classes that offer its next steps.

Each stage of the pipeline is a class made of one `CanApply...` mixin for each engine that may follow it.
An engine's file imports only the engines downstream of it.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Concatenate, Literal, NamedTuple, ParamSpec, TypeVar

from rngd_jit import chip
from rngd_jit.dtypes import DType
from rngd_jit.errors import ConstraintError, Location, MappingError
from rngd_jit.isa.memory import View
from rngd_jit.isa.stages import Stage, Write
from rngd_jit.language.checks import check_apart, check_reachable, sequenced
from rngd_jit.language.recorder import Recorder
from rngd_jit.language.space import Space
from rngd_jit.language.traced import UNMADE, Traced
from rngd_jit.mapping import Mapping, Nest, digits, memoised
from rngd_jit.mapping.notation import notation
from rngd_jit.mapping.terms import Terms, normalize
from rngd_jit.source.effects import Flow
from rngd_jit.source.program import Value

P = ParamSpec("P")
T = TypeVar("T")


class Stream(NamedTuple):
    """The stages so far, and the type and mappings of what leaves the last one."""

    recorder: Recorder
    queue: Literal["main", "sub"]
    sources: tuple[View, ...]
    dtype: DType
    space: Space
    time: Mapping
    packet: Mapping
    stages: tuple[Stage, ...] = ()
    padded_at: Location | None = None
    """The `vector_widen_pad` that added stale lanes, if any."""

    @property
    def local_terms(self) -> Terms:
        """What one slice sees."""
        return self.time.terms + self.packet.terms

    @property
    def terms(self) -> Terms:
        return self.space.mapping.terms + self.local_terms

    @property
    def flit(self) -> int:
        """The elements in a flit."""
        return self.dtype.elements(chip.FLIT_BYTES)

    @property
    def word(self) -> int:
        """The elements in a word of DM, which is all that Sub moves at once."""
        return self.dtype.elements(chip.DM_WORD_BYTES)

    def then(self, *stages: Stage, **changes: Any) -> Stream:
        """The stream after more stages, with the fields that they change."""
        return self._replace(stages=self.stages + stages, **changes)

    def check_same_digits(self, target: View, step: str) -> None:
        """A write neither drops nor replicates."""
        for holder, lacker, lost in (
            ("stream", "target", digits.missing(self.terms, target.terms)),
            ("target", "stream", digits.missing(target.terms, self.terms)),
        ):
            if lost:
                raise MappingError(
                    f"{step} needs the same digits on both sides, but the {holder} has {notation(lost)} and "
                    f"the {lacker} does not: the stream is time {self.time!r}, packet {self.packet!r}, and "
                    f"the target is {target.element!r}; {Mapping(self.local_terms)!r} would hold it"
                )

    def last_stage(self, target: View, nest: Nest, piece: int) -> Write:
        """`piece` elements of a packet lie together in the target."""
        check_reachable(self.space.mapping.terms, normalize(self.local_terms), target.local)
        access = self.word if self.queue == "sub" else piece
        return Write(self.time, self.packet, sequenced(nest, f"{target.buffer.memory.name} write"), access)

    def write(self, target: View, last: Write) -> None:
        """Ends the pass and emits it."""
        self.recorder.check_current("this stream")
        check_apart(self.sources, target, "pass")
        target.buffer.padded_at = self.padded_at or target.buffer.padded_at
        self.recorder.emit(Flow(self.queue, self.sources, (*self.stages, last), target))


def by_shape(derive: Callable[Concatenate[Stream, P], T]) -> Callable[Concatenate[Stream, P], T]:
    """Remembers a derivation for each shape of stream, so that only a loop's first round pays for it.

    It must be pure, and look at no earlier stage and at no view's buffer or start. Its other arguments are
    mappings, views and hashable values.
    """

    @memoised
    def answers(*shape: object) -> list[T]:
        return []

    @functools.wraps(derive)
    def remembered(stream: Stream, /, *args: P.args, **kwargs: P.kwargs) -> T:
        shape: list[object] = [stream.queue, stream.dtype, stream.space.mapping, stream.time, stream.packet]
        for each in (stream.sources[0], *args):
            shape += (
                (each.buffer.memory, each.dtype, each.space, each.element) if type(each) is View else (each,)
            )
        if not (known := answers(*shape)):
            known.append(derive(stream, *args, **kwargs))
        return known[0]

    return remembered


_WAYS_ON = (
    (
        ("vector_fp_unary", "vector_fp_binary", "vector_fp_ternary", "vector_intra_slice_reduce"),
        "vector_narrow_split",
        "it is 4 elements wide, so put vector_narrow_split before it. Here ",
    ),
    (
        ("vector_intra_slice_tag",),
        "vector_reinterpret",
        "tags are set once, as the chain starts, so commit this result and tag it in a second pass. Here ",
    ),
)
"""How the name of a refused step starts, a step that shows the stage, and what to change."""


class IllegalStepError(ConstraintError, AttributeError):
    """A step that cannot follow a stage. As an `AttributeError`, it keeps `hasattr` working."""


class TuTensor(Traced):
    """A stream at one stage of the Tensor Unit. Its methods are the steps that may follow."""

    def __init__(self, stream: Stream) -> None:
        self._stream, self._precedents, self._made = stream, {}, UNMADE

    def _again(self, receiver: TuTensor, recorder: Recorder) -> tuple[TuTensor, Value]:
        """What the step that made this one gives for another receiver."""
        twin, first = object.__new__(type(self)), self._stream
        value = Value(recorder.values, *self._made[2][1:])
        recorder.values += 1
        twin.__dict__.update(self.__dict__)
        twin._stream = Stream(recorder, first.queue, receiver._stream.sources, *first[3:])
        twin._made = recorder, recorder.levels[-1], value
        return twin, value

    @property
    def dtype(self) -> DType:
        """The type of its elements."""
        return self._stream.dtype

    @property
    def chip(self) -> Mapping:
        """Which cells pass through each chip."""
        return self._stream.space.chip

    @property
    def cluster(self) -> Mapping:
        """Which cells pass through each cluster of a chip."""
        return self._stream.space.cluster

    @property
    def slice(self) -> Mapping:
        """Which cells pass through each slice of a cluster."""
        return self._stream.space.slice

    @property
    def time(self) -> Mapping:
        """Which cells come at each step."""
        return self._stream.time

    @property
    def packet(self) -> Mapping:
        """Which cells travel together in one step."""
        return self._stream.packet

    def _type(self) -> tuple[DType, dict[str, Mapping]]:
        stream, space = self._stream, self._stream.space
        spatial = {"chip": space.chip, "cluster": space.cluster, "slice": space.slice}
        return stream.dtype, {**spatial, "time": stream.time, "packet": stream.packet}

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.dtype} time {self.time!r}, packet {self.packet!r}>"

    if not TYPE_CHECKING:  # a type checker that saw this would accept every step

        def __getattr__(self, name):
            if name.startswith("_"):
                raise AttributeError(name)
            kind = type(self)
            steps = [step for step in dir(kind) if getattr(getattr(kind, step), "is_step", False)]
            way = next((way for start, step, way in _WAYS_ON if name.startswith(start) and step in steps), "")
            raise IllegalStepError(
                f"{name} cannot follow a {kind.__name__}; {way}the next step is one of: {', '.join(steps)}"
            )
