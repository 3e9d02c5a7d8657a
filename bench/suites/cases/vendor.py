"""Whole operations beside the vendor's production compiler, in bf16 in and out, dense and row-major.

Each figure is the total of a schedule that we made with `furiosa-torch` 2026.4.0 for a whole chip, from the
same operation in PyTorch: source V of docs/timing.md.
"""

import attrs

from .case import Case
from .mlp import mlp_case
from .products import conv_case, einsum_case

TUNED_ON = {
    ("mk,kn->mn", (1, 4096, 4096)): 35_578,
    ("mk,kn->mn", (16, 2048, 8192)): 41_262,
    ("mk,kn->mn", (128, 4096, 4096)): 69_092,
    ("mk,kn->mn", (1024, 1024, 1024)): 36_170,
    ("mk,kn->mn", (4096, 4096, 4096)): 700_209,
    ("mk,kn->mn", (100, 200, 72)): 11_916,
    ("bmk,bkn->bmn", (32, 128, 128, 128)): 6_979,
}
"""The planner was written with these in view. Sizes are in the order of B, M, K and N."""
CONVOLUTION = 50_640
MLP = 94_880
HELD_OUT: dict[tuple[str, tuple[int, ...]], int] = {}
"""These were first read when it was finished."""


def _beside(case: Case, cycles: int, held_out: bool) -> Case:
    parameters = {"set": "held_out" if held_out else "tuned_on", **case.parameters}
    return attrs.evolve(case, parameters=parameters, vendor_cycles=cycles)


def _einsums(figures: dict[tuple[str, tuple[int, ...]], int]) -> list[Case]:
    return [
        _beside(
            einsum_case("vendor", spec, **dict(zip("bmkn"[-len(sizes) :], sizes, strict=True))),
            cycles,
            figures is HELD_OUT,
        )
        for (spec, sizes), cycles in figures.items()
    ]


def suite() -> list[Case]:
    return [
        *_einsums(TUNED_ON),
        _beside(conv_case("vendor", 1, 56, 64, 64, 3), CONVOLUTION, False),
        _beside(mlp_case("vendor", 16, 2048, 8192), MLP, False),
        *_einsums(HELD_OUT),
    ]
