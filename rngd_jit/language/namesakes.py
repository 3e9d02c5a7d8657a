"""Two axes with one name and different sizes print alike, so an error about them would make no sense."""

from __future__ import annotations

import re
from collections.abc import Iterable

from rngd_jit.errors import KernelError
from rngd_jit.mapping import Mapping
from rngd_jit.source.program import Value, flattened


def name_namesakes(error: KernelError, operands: Iterable[object]) -> None:
    """Puts it first in a step's error, if that speaks of two axes which print alike."""
    sizes: dict[str, set[int]] = {}
    for operand in flattened(operands):
        for mapping in operand.mappings.values() if isinstance(operand, Value) else [operand]:
            for axis in mapping.axes if isinstance(mapping, Mapping) else ():
                sizes.setdefault(axis.name, set()).add(axis.size)
    for name, found in sizes.items():
        is_said = f"two axes named {name}" in error.message
        if len(found) > 1 and not is_said and re.search(rf"\b{name}\b", error.message):
            error.message = (
                f"this step meets two axes named {name}, whose sizes differ: "
                f"{' and '.join(map(str, sorted(found)))}. They are different axes, so declare {name} once, "
                f"or rename one. As they stand, {error.message}"
            )
    error.args = (error.message, error.location)
