"""What an estimate is made of. A cycle is 1 ns; a tick, of the card's profile counter, is half of that."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar, overload

import attrs

from rngd_jit.chip import TICKS_PER_CYCLE
from rngd_jit.forking import lazy
from rngd_jit.isa.trace import Trace
from rngd_jit.timing.models import Model
from rngd_jit.timing.work import slowest

T = TypeVar("T")


class Deferred(Sequence[T]):
    """A tuple that is made when it is first read, so that nobody waits for a long loop's rounds unasked."""

    def __init__(self, make: Callable[[], Iterable[T]], length: int | None = None) -> None:
        self._make, self._length = make, length

    @lazy
    def _items(self) -> tuple[T, ...]:
        return tuple(self._make())

    def __len__(self) -> int:
        return len(self._items) if self._length is None else self._length

    @overload
    def __getitem__(self, at: int) -> T: ...
    @overload
    def __getitem__(self, at: slice) -> tuple[T, ...]: ...
    def __getitem__(self, at: int | slice) -> T | tuple[T, ...]:
        return self._items[at]

    def __iter__(self) -> Iterator[T]:
        return iter(self._items)

    def __eq__(self, other: object) -> bool:
        return self._items == (other._items if isinstance(other, Deferred) else other)

    def __add__(self, other: Iterable[T]) -> tuple[T, ...]:
        return (*self, *other)

    def __radd__(self, other: Iterable[T]) -> tuple[T, ...]:
        return (*other, *self)

    def __reduce__(self) -> tuple[Any, ...]:
        return tuple, (self._items,)

    def __repr__(self) -> str:
        return repr(self._items)


@attrs.frozen(kw_only=True)
class Region:
    """A stretch of the run, in cycles since the launch."""

    begin: int
    """The cycle at which it starts."""
    end: int
    """The cycle at which it has finished."""

    @property
    def cycles(self) -> int:
        """Its length in cycles, of 1 ns."""
        return self.end - self.begin

    @property
    def ticks(self) -> int:
        """Its length in ticks of the card's profile counter: twice the cycles."""
        return self.cycles * TICKS_PER_CYCLE


@attrs.frozen(kw_only=True)
class Span(Region):
    """One instruction in one round, from the first cluster's start to the last one's end."""

    position: int
    """Its instruction's place in the `Program`, which starts its line of the listing."""
    kind: str
    """As in the listing: `load`, `store`, `pass`, `to_trf`, `gather`, `setup`, `sync` and so on."""
    queue: str
    """The one that issues it, such as `main`, `sub` or `dma`."""
    clusters: dict[int, tuple[int, int]]
    """`(begin, end)` in each cluster that took part."""
    file: str
    """The source file that issued it."""
    line: int
    """The line in that file."""
    macs: int
    """Its multiply-adds on live cells, over the whole device."""
    mac_per_ns_per_slice: float
    """Per live slice, over the span's own cycles."""
    bounds: dict[str, int]
    """The cycles that each stage alone would need."""
    advice: str | None
    """The change that would lift the limit, if one is known."""
    queues: tuple[str, ...] = ()
    """All that it occupies."""
    has_evidence: bool = True
    """False if nobody has published a figure for such work, so that its cycles are an assumption."""
    _errors: tuple[float, float] = attrs.field(default=(1, 1), repr=False)
    """Its own band, as multiples of its cycles."""

    @property
    def limit(self) -> str:
        """The stage with the largest bound; a tie goes to the earlier stage."""
        return slowest(self.bounds)


class Step(NamedTuple):
    """An instruction on the critical path. The steps' waits and cycles add up to the kernel's cycles."""

    position: int
    cluster: int
    begin: int
    end: int
    wait: int
    """Since the step before ended: the launch, a sync before a reload, or a loop's control."""
    cause: str
    """What held it back: `launch`, `data`, `memory` that it reuses, its `queue`, the `barrier` of a loop or a
    branch, or the final `sync`."""

    @property
    def cycles(self) -> int:
        return self.end - self.begin


class Loop(NamedTuple):
    """A rolled loop, over all the times that it is entered."""

    position: int
    file: str
    line: int
    rounds: int
    cycles: int


class Issue(NamedTuple):
    """One instruction's spans together, so that a report shows a loop's body once."""

    first: Span
    times: int
    cycles: int


def folded(spans: Iterable[Span]) -> list[Issue]:
    """In the order of their first spans."""
    issues: dict[int, Issue] = {}
    for span in spans:
        first, times, cycles = issues.get(span.position, (span, 0, 0))
        issues[span.position] = Issue(first, times + 1, cycles + span.cycles)
    return list(issues.values())


@attrs.frozen
class ClusterCounter:
    """What one cluster's profile counter would read."""

    cycles: int
    """When the cluster's last instruction with live slices ends; 0 if it has none."""

    @property
    def ticks(self) -> int:
        """The same in ticks, as the card counts."""
        return self.cycles * TICKS_PER_CYCLE


@dataclass(frozen=True)
class MadeFrom:
    """All that an estimate depends on, by which a regression test tells what has changed."""

    trace: Trace
    model: Model
    scalars: Mapping[str, int]

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickled `Timing` leaves it behind."""
        return type(None), ()


@attrs.frozen(kw_only=True, repr=False)
class Totals:
    """The figures of a `Timing`."""

    kernel: str
    """The kernel's name."""
    model: str
    """The name of the model, such as `silicon` or `compiler`."""
    cycles: int
    """From the launch to the end of the final sync."""
    macs: int
    """Multiply-adds on live cells, over the whole device."""
    clusters: tuple[ClusterCounter, ...]
    """A counter for each cluster of the device."""
    busy: dict[str, int]
    """The occupied cycles of `main`, `sub`, `vector` and `dma`, each in the cluster that uses it most."""
    spans: Sequence[Span]
    """One for each instruction executed, so for every round of a loop, by start time."""
    regions: dict[str, Region]
    """For each `ctx.span` name, from the start of its first instruction to the end of its last."""
    _loops: tuple[Loop, ...] = ()
    _path: Sequence[Step] = attrs.field(default=(), eq=False)
    """The critical path, from the launch to the final sync."""
    _band: Sequence[int] = attrs.field(default=(), eq=False)
    """Empty if the cycles are exact."""
    _made_from: MadeFrom | None = attrs.field(default=None, eq=False)

    @property
    def band(self) -> tuple[int, int]:
        """`(low, high)` cycles. Nine times in ten, the real figure lies between them."""
        low, high = self._band or (self.cycles, self.cycles)
        return low, high

    @property
    def ticks(self) -> int:
        """Twice the cycles: what to compare with a card's profile counter."""
        return self.cycles * TICKS_PER_CYCLE

    @property
    def mac_per_ns(self) -> float:
        """`macs / cycles`, over the whole device and run."""
        return self.macs / self.cycles
