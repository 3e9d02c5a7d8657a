"""The jitted engines. Each takes its operands' address, the frame and a slice, and returns a status."""

from rngd_jit.machine.engines import alu, casts

__all__ = ["alu", "casts"]  # both register their operations in alu.SCALARS
