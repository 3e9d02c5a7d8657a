"""Holds the emulator to the vendor's furiosa-opt-examples: what runs, what is refused, and the values."""

from rngd_bench.conformance.suite import Suite

__all__ = ["Suite"]
