"""Pictures of tensors and streams, and of the step that a `MappingError` refuses."""

from __future__ import annotations

from rngd_jit.dtypes import DType
from rngd_jit.mapping import Mapping, digits
from rngd_jit.mapping.picture import Picture
from rngd_jit.mapping.sheet import Level, Sheet, sheet_of, side_by_side
from rngd_jit.mapping.terms import Terms
from rngd_jit.source.program import Value

_LEVELS = ("chip", "cluster", "slice", "pe", "time", "lane", "element", "packet")
"""Outermost first."""
_KEEPING = ("to_", "fetch", "commit", "switch", "collect")
"""How the names of steps begin that keep every digit."""


def sheet_for(name: str, dtype: DType, mappings: dict[str, Mapping], lost: Terms = ()) -> Sheet:
    shown = {level: mappings[level] for level in _LEVELS if level in mappings}
    said = (
        f"{level.title()} {each!r}" for level, each in shown.items() if each.size > 1 or level in _LEVELS[-2:]
    )
    axes = [axis for each in shown.values() for axis in each.axes]
    levels = [Level(level, each.terms) for level, each in shown.items()]
    return sheet_of(
        f"{name} {dtype}: {', '.join(said)}",
        levels,
        axes,
        dtype.bits * (list(shown)[-1] in _LEVELS[-2:]),
        lost,
    )


def pictured_step(step: str, operands: dict[str, object]) -> Picture:
    """What it is given, and what it is asked to make. Cells that would be dropped are marked."""
    tensors = [each for each in operands.values() if isinstance(each, Value) and each.mappings]
    asked = {level: each for level in _LEVELS if isinstance(each := operands.get(level), Mapping)}
    if tensors and asked.keys() & _LEVELS[-2:]:
        source = tensors[0].mappings
        kept = _LEVELS[:1] if step == "to_hbm" else _LEVELS[:3]
        asked = {level: source[level] for level in kept if level in source} | asked
        if "packet" in asked and "time" not in asked:
            asked["time"] = source["time"]
        tensors.append(Value(-1, f"{step} asks for", tensors[0].dtype, asked))
    terms = [tuple(term for each in value.mappings.values() for term in each.terms) for value in tensors]
    lost = digits.missing(terms[0], terms[-1]) if len(tensors) == 2 and step.startswith(_KEEPING) else ()
    return Picture(
        [sheet_for(each.kind, each.dtype, each.mappings, lost * (each is tensors[0])) for each in tensors]
    )


def pictured_difference(what: str, given: Mapping, needed: Mapping) -> Picture:
    title = f"{what}: given {given!r}, needed {needed!r}"
    return Picture([side_by_side(title, {"given": given.terms, "needed": needed.terms})])
