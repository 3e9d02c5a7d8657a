"""Whole operations beside the vendor's production compiler, in bf16 in and out, dense and row-major.

Each figure is the total of a schedule that we made with `furiosa-torch` 2026.4.0 for a whole chip, from the
same operation in PyTorch: source V of docs/timing.md.
"""

import attrs

from .case import Case
from .mlp import mlp_case
from .products import conv_case, einsum_case

Figures = dict[tuple[str, tuple[int, ...]], int]
"""By spec and sizes, which are in the order of B, M, K and N."""

TARGETS: Figures = {
    ("mk,kn->mn", (1, 4096, 4096)): 35_578,
    ("mk,kn->mn", (16, 2048, 8192)): 41_262,
    ("mk,kn->mn", (128, 4096, 4096)): 69_092,
    ("mk,kn->mn", (1024, 1024, 1024)): 36_170,
    ("mk,kn->mn", (4096, 4096, 4096)): 700_209,
    ("mk,kn->mn", (100, 200, 72)): 11_916,
    ("bmk,bkn->bmn", (32, 128, 128, 128)): 6_979,
}
CONVOLUTION, MLP = 50_640, 94_880
"""The planner was written with these and the targets in view."""
SEEN: Figures = {
    ("mk,kn->mn", (7, 13, 29)): 12_210,
    ("mk,kn->mn", (33, 77, 55)): 16_781,
    ("mk,kn->mn", (64, 64, 64)): 5_098,
    ("mk,kn->mn", (1, 512, 512)): 5_535,
    ("mk,kn->mn", (1024, 1024, 1)): 6_174,
    ("mk,kn->mn", (1, 2048, 5632)): 31_440,
    ("mk,kn->mn", (256, 512, 256)): 9_439,
    ("mk,kn->mn", (33, 768, 3072)): 17_233,
    ("mk,kn->mn", (50, 300, 130)): 13_600,
    ("mk,kn->mn", (2048, 256, 512)): 13_505,
    ("mk,nk->mn", (64, 8192, 512)): 24_477,
    ("mk,nk->mn", (8, 4096, 1024)): 13_682,
    ("mk,nk->mn", (512, 1024, 2048)): 31_733,
    ("bmk,bkn->bmn", (4, 256, 256, 256)): 8_025,
    ("bmk,bkn->bmn", (64, 32, 32, 32)): 4_132,
    ("bmk,bkn->bmn", (32, 1, 128, 1024)): 11_167,
    ("bmk,bkn->bmn", (3, 100, 200, 72)): 14_379,
    ("bmk,bkn->bmn", (8, 64, 256, 64)): 5_570,
    ("bmk,bnk->bmn", (16, 128, 64, 128)): 5_033,
    ("bmk,bnk->bmn", (12, 196, 64, 196)): 52_696,
    ("mk,nk->mn", (4, 3072, 768)): 10_183,
    ("bmk,bnk->bmn", (6, 80, 128, 80)): 7_266,
}
"""The planner was changed after these were read, so they are no test of it."""
HELD_OUT: Figures = {
    ("mk,kn->mn", (24, 5120, 640)): 23_157,
    ("mk,nk->mn", (192, 384, 2048)): 14_559,
    ("mk,kn->mn", (384, 128, 2560)): 17_911,
    ("bmk,bnk->bmn", (24, 8, 512, 64)): 6_424,
    ("mk,kn->mn", (384, 640, 3584)): 34_512,
    ("mk,kn->mn", (700, 256, 2048)): 21_788,
    ("mk,nk->mn", (96, 512, 1280)): 10_202,
    ("bmk,bkn->bmn", (2, 77, 512, 384)): 12_170,
    ("mk,nk->mn", (192, 128, 1280)): 8_636,
    ("mk,kn->mn", (24, 1536, 2560)): 21_625,
    ("mk,kn->mn", (32, 128, 2048)): 5_260,
    ("bmk,bkn->bmn", (24, 77, 512, 384)): 29_364,
    ("mk,kn->mn", (700, 3584, 1280)): 120_336,
    ("mk,kn->mn", (32, 5120, 256)): 17_306,
    ("mk,nk->mn", (24, 512, 3584)): 9_488,
    ("bmk,bnk->bmn", (16, 8, 640, 128)): 7_550,
    ("mk,kn->mn", (2, 64, 256)): 6_200,
    ("mk,kn->mn", (256, 1024, 3584)): 33_329,
    ("mk,kn->mn", (700, 640, 3584)): 52_696,
    ("bmk,bnk->bmn", (2, 32, 128, 256)): 5_008,
}
"""Drawn at random. No change to the planner was made for these; whoever makes one moves them to `SEEN`."""


def _beside(case: Case, cycles: int, kind: str) -> Case:
    return attrs.evolve(case, parameters={"set": kind, **case.parameters}, vendor_cycles=cycles)


def _einsums(figures: Figures, kind: str) -> list[Case]:
    return [
        _beside(
            einsum_case("vendor", spec, **dict(zip("bmkn"[-len(sizes) :], sizes, strict=True))), cycles, kind
        )
        for (spec, sizes), cycles in figures.items()
    ]


def suite() -> list[Case]:
    return [
        *_einsums(TARGETS, "target"),
        _beside(conv_case("vendor", 1, 56, 64, 64, 3), CONVOLUTION, "target"),
        _beside(mlp_case("vendor", 16, 2048, 8192), MLP, "target"),
        *_einsums(SEEN, "seen"),
        *_einsums(HELD_OUT, "held_out"),
    ]
