"""The interpreter. `engines` is the jitted code; the other modules encode a program for it and run it."""

from rngd_jit.machine.executable import Executable, Executables, Outcome, relayout
from rngd_jit.machine.places import allocate
from rngd_jit.machine.poison import POISON, poisoned
from rngd_jit.machine.records import NOISE
from rngd_jit.machine.threads import ieee_floats

__all__ = [
    "NOISE",
    "POISON",
    "Executable",
    "Executables",
    "Outcome",
    "allocate",
    "ieee_floats",
    "poisoned",
    "relayout",
]
