"""The switch engine's configurations."""

from __future__ import annotations

from numbers import Integral
from typing import TYPE_CHECKING, Any, ClassVar, SupportsIndex

import attrs

from rngd_jit.errors import ConstraintError


def _count(_: object, field: attrs.Attribute[Any], value: object) -> None:
    if not isinstance(value, Integral) or isinstance(value, bool) or int(value) < 1:
        raise ConstraintError(f"{field.name} of a switch is a whole number of at least 1, not {value!r}")


def _power_of_two(config: object, field: attrs.Attribute[Any], value: int) -> None:
    _count(config, field, value)
    if value & value - 1:
        above = 1 << int(value).bit_length()
        raise ConstraintError(
            f"{field.name} of a switch is a power of two, such as {above // 2} or {above}, not {value}; "
            "pad the axis in the Slice mapping"
        )


@attrs.frozen(repr=False)
class SwitchConfig:
    """How `switch` moves packets between the slices of a cluster.

    All but `CustomBroadcast` read Slice as `m[slice2, slice1, slice0]`, where the numbers size the inner two,
    and work within rings of `slice1 * slice0` slices. `X` below is any new axis, bare number or padding:
    each of its slices receives the same packets.
    """

    Forwarding: ClassVar[SwitchConfig]
    """Every slice keeps its own packets, as it does with no switch at all."""

    if TYPE_CHECKING:
        # Each is a subclass. As functions they give one type, so a variable may hold any of them, and a type
        # checker needs no knowledge of attrs to see their parameters.
        @staticmethod
        def Broadcast01(
            slice1: SupportsIndex, slice0: SupportsIndex, time0: SupportsIndex
        ) -> SwitchConfig: ...
        @staticmethod
        def Broadcast1(slice1: SupportsIndex, slice0: SupportsIndex) -> SwitchConfig: ...
        @staticmethod
        def Transpose(slice1: SupportsIndex, slice0: SupportsIndex) -> SwitchConfig: ...
        @staticmethod
        def InterTranspose(
            slice1: SupportsIndex, slice0: SupportsIndex, time0: SupportsIndex
        ) -> SwitchConfig: ...
        @staticmethod
        def TransposedBroadcast1(slice1: SupportsIndex, slice0: SupportsIndex) -> SwitchConfig: ...
        @staticmethod
        def CustomBroadcast(ring_size: SupportsIndex | None = None) -> SwitchConfig: ...

    def __repr__(self) -> str:
        name = type(self).__name__.removesuffix("Config")
        numbers = ", ".join(f"{field}={value}" for field, value in attrs.asdict(self).items())
        return f"{name}({numbers})" if numbers else name


@attrs.frozen(repr=False)
class ForwardingConfig(SwitchConfig):
    """Every slice keeps its own packets, as it does with no switch at all."""


@attrs.frozen(repr=False)
class RegularConfig(SwitchConfig):
    """A configuration that reorders the parts of Slice and of time, which is `m[time2, time1, time0]`."""

    slice1: int = attrs.field(validator=_power_of_two)
    slice0: int = attrs.field(validator=_power_of_two)

    ring_order: ClassVar[tuple[str, ...]]
    """What follows `slice2` in the new Slice."""
    time_order: ClassVar[tuple[str, ...]]
    """What follows `time2` in the new time."""

    @property
    def sizes(self) -> dict[str, int]:
        """Of each part but the outermost two."""
        sizes = {"slice1": self.slice1, "slice0": self.slice0, "time1": 1, "time0": 1} | attrs.asdict(self)
        if "time1" in self.ring_order:
            sizes["time1"] = self.slice1
        sizes["X"] = 1
        for part in ("slice1", "slice0"):
            sizes["X"] *= sizes[part] if part in self.time_order else 1
        return sizes


@attrs.frozen(repr=False)
class Broadcast01Config(RegularConfig):
    """Gives Slice `m[slice2, X]` and time `m[Time / time0, slice1, Time % time0, slice0]`."""

    time0: int = attrs.field(validator=_count)
    ring_order = ("X",)
    time_order = ("slice1", "time0", "slice0")


@attrs.frozen(repr=False)
class Broadcast1Config(RegularConfig):
    """Gives Slice `m[slice2, X, slice0]` and time `m[Time, slice1]`."""

    ring_order = ("X", "slice0")
    time_order = ("slice1",)


@attrs.frozen(repr=False)
class TransposeConfig(RegularConfig):
    """Gives Slice `m[slice2, slice0, slice1]`, and leaves time as it is."""

    ring_order = ("slice0", "slice1")
    time_order = ()


@attrs.frozen(repr=False)
class InterTransposeConfig(RegularConfig):
    """Reads time as `m[time2, time1, time0]`, with `time1` as large as `slice1`, and trades those two.

    Gives Slice `m[slice2, time1, slice0]` and time `m[time2, time0, slice1]`.
    """

    time0: int = attrs.field(validator=_count)
    ring_order = ("time1", "slice0")
    time_order = ("time0", "slice1")


@attrs.frozen(repr=False)
class TransposedBroadcast1Config(RegularConfig):
    """Gives Slice `m[slice2, X, slice1]` and time `m[Time, slice0]`."""

    ring_order = ("X", "slice1")
    time_order = ("slice0",)


@attrs.frozen(repr=False)
class CustomBroadcastConfig(SwitchConfig):
    """Puts Slice's digits in any order, moves some of them to the end of time, and broadcasts.

    The mappings settle the ring: the innermost slices, outside which Slice stays as it is. A `ring_size` that
    is given is checked against it.
    """

    ring_size: int | None = attrs.field(default=None)

    @ring_size.validator
    def _check(self, field: attrs.Attribute[Any], value: int | None) -> None:
        if value is not None:
            _power_of_two(self, field, value)


SwitchConfig.Forwarding = ForwardingConfig()
if not TYPE_CHECKING:
    SwitchConfig.Broadcast01 = Broadcast01Config
    SwitchConfig.Broadcast1 = Broadcast1Config
    SwitchConfig.Transpose = TransposeConfig
    SwitchConfig.InterTranspose = InterTransposeConfig
    SwitchConfig.TransposedBroadcast1 = TransposedBroadcast1Config
    SwitchConfig.CustomBroadcast = CustomBroadcastConfig
