"""The suites of `rngd-jit bench`, one a module. Each is an entry point in the group `rngd_jit.bench`."""

from .int8 import CARD_NS, ContractionCase, int8_sweep

__all__ = ["CARD_NS", "ContractionCase", "int8_sweep"]
