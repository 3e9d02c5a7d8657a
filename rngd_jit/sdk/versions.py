"""The releases of the vendor's SDK, `furiosa-opt`."""

from __future__ import annotations

import re
from typing import NamedTuple

from rngd_jit.errors import Location, UsageError, warn


class Sdk(NamedTuple):
    """A release. Its patches differ in nothing that a kernel can see."""

    major: int
    minor: int

    def __str__(self) -> str:
        return f"{self.major}.{self.minor}"


RELEASES = V0_4, V0_5, V0_6, V0_7, V0_8, V0_9, V0_10 = tuple(Sdk(0, minor) for minor in range(4, 11))
OLDEST, NEWEST = RELEASES[0], RELEASES[-1]
_NUMBER = re.compile(r"v?([0-9]{1,4})\.([0-9]{1,4})(\.[0-9]+([-+][\w.+-]+)?)?")


class Releases(NamedTuple):
    """A run of releases, with both of its ends."""

    first: Sdk = OLDEST
    last: Sdk = NEWEST

    def __contains__(self, sdk: object) -> bool:
        return isinstance(sdk, Sdk) and self.first <= sdk <= self.last

    def __str__(self) -> str:
        if self.first == self.last != NEWEST:
            return f"SDK {self.first}"
        return f"SDK {self.first} and later" if self.last == NEWEST else f"SDK {self.first} to {self.last}"


EVERY = Releases()


def since(first: Sdk) -> Releases:
    return Releases(first=first)


def until(last: Sdk) -> Releases:
    return Releases(last=last)


class Target(NamedTuple):
    """The release that a kernel is written for."""

    sdk: Sdk
    is_strict: bool
    """Whether the user named it. What it refuses is then an error, and otherwise a warning."""


def nearest(sdk: Sdk, location: Location | None = None) -> Sdk:
    """Itself if we know it, and else the closest that we do, with a warning."""
    known = min(max(sdk, OLDEST), NEWEST)
    if known != sdk:
        warn(
            f"rngd-jit knows {OLDEST} to {NEWEST} of furiosa-opt, so it reads SDK {sdk} as {known}; what "
            "differs between them is not checked",
            location,
        )
    return known


def sdk_named(name: object) -> Sdk:
    """The release that a user gave as `sdk`."""
    found = _NUMBER.fullmatch(str(name).strip()) if isinstance(name, str | Sdk) else None
    if not found or (sdk := Sdk(int(found[1]), int(found[2]))) < OLDEST:
        hint = "; write it as text, since the number 0.10 is 0.1" * isinstance(name, float)
        raise UsageError(
            f'sdk is a version of furiosa-opt from "{OLDEST}" to "{NEWEST}", not {name!r:.60}{hint}'
        )
    return nearest(sdk)
