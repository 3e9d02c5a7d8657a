"""Rewrites a source program in the steps that one release of the SDK has. Its effects stay as they are."""

from __future__ import annotations

from collections.abc import Iterator

import attrs

from rngd_jit.sdk.versions import Sdk
from rngd_jit.source.program import Block, If, Rounds, Source, Statement, Step, has_effects


def respelled(source: Source, sdk: Sdk) -> Source:
    return attrs.evolve(source, body=tuple(_block(source.body)))


def _block(block: Block) -> Iterator[Statement]:
    """Without probes, and without what Rust's own compiler would take away."""
    for statement in block:
        if isinstance(statement, Step):
            yield from [statement] * (statement.name != "probe")
        elif isinstance(statement, Rounds):
            bodies = tuple(tuple(_block(body)) for body in statement.bodies)
            yield from (
                [statement._replace(bodies=bodies)] if any(map(has_effects, bodies)) else sum(bodies, ())
            )
        elif isinstance(statement, If) and isinstance(statement.condition, bool):
            yield from _block(statement.body * statement.condition)
        elif has_effects(body := tuple(_block(statement.body))):
            yield statement._replace(body=body)
