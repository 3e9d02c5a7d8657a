"""Makes users' names and text harmless in Rust."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Container
from itertools import count

_KEYWORDS = (
    "as async await break const continue crate dyn else enum extern false fn for if impl in let loop match "
    "mod move mut pub ref return self static struct super trait true type unsafe use where while abstract "
    "become box do final gen macro override priv try typeof unsized virtual yield"
)
_LONGEST = 48


def _ascii(text: str) -> str:
    """The SDK takes no other letters in an axis, nor Cargo in a package's name."""
    plain = unicodedata.normalize("NFKD", text).encode("ascii", "ignore").decode()
    return re.sub(r"(?<=[^\W_])[\W_]+(?=[^\W_])|\W+", "_", plain)[:_LONGEST]


def lower(text: str, otherwise: str) -> str:
    """For a variable or a function. One that began with a capital could be taken for an axis."""
    name = _ascii(text).lower()
    if not name.strip("_"):
        return otherwise
    name = f"{otherwise}_{name}" if name[0].isdigit() else name
    return name + "_" * (name in _KEYWORDS.split())


def upper(text: str, otherwise: str) -> str:
    """For an axis or a type."""
    name = _ascii(text).strip("_")
    name = name[0].upper() + name[1:] if name[:1].isalpha() else otherwise + name
    # `#[device]` takes any parameter whose type holds one of these words for the kernel's first.
    return name.replace("Context", "Ctx").replace("Device", "Dev")


def camel(name: str) -> str:
    return "".join(word[:1].upper() + word[1:] for word in name.split("_"))


def unique(name: str, taken: Container[str]) -> str:
    joint = "_" * (name[0].islower() or name[-1].isdigit())
    numbered = (f"{name.rstrip('_')}{joint}{number}" for number in count(2))
    return name if name not in taken else next(each for each in numbered if each not in taken)


def one_line(text: str) -> str:
    """For a comment. `rustc` refuses a lone carriage return there, and marks that turn the text round."""
    return " ".join("".join(each if each.isprintable() else " " for each in text).split())
