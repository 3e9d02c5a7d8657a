"""The interpreter. `engines` is the jitted code; the other modules encode a program for it and run it."""

from rngd_jit.machine.executable import POISON, Executable, Outcome, relayout
from rngd_jit.machine.places import allocate

__all__ = ["POISON", "Executable", "Outcome", "allocate", "relayout"]
