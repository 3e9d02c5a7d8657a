"""What the kernels share: short names for the chip's sizes, checks of a factory's arguments, and padding."""

from collections.abc import Collection
from numbers import Integral

from rngd_jit import ArgumentError, Axis, Mapping, chip, m, pad

LANES = chip.LANES
FLIT = chip.FLIT_BYTES
SLICES_PER_PE = chip.SLICES_PER_PE
SLICES_PER_CLUSTER = chip.Topology().slices_per_cluster
SLICES = chip.Topology().slices
DM_BYTES = chip.DM_BYTES
TRF_BYTES = chip.TRF_BYTES
VRF_BYTES = chip.VRF_BYTES
HBM_BLOCK = chip.HBM_BLOCK_BYTES
"""A write of less than this many bytes makes HBM read the rest of the block first."""


def check_sizes(**sizes: object) -> None:
    """Refuse, by its name, any size that is not a whole number of at least 1."""
    for name, size in sizes.items():
        if isinstance(size, bool) or not isinstance(size, Integral) or int(size) < 1:
            raise ArgumentError(f"{name} must be a whole number of at least 1, not {size!r}")


def check_choice(name: str, value: object, choices: Collection[object]) -> None:
    """Refuse a value that is not one of `choices`."""
    if not any(isinstance(value, type(choice)) and value == choice for choice in choices):
        raise ArgumentError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}")


def ceil_div(size: int, part: int) -> int:
    return -(-size // part)


def round_up(size: int, multiple: int) -> int:
    return ceil_div(size, multiple) * multiple


def padded(axis: Axis, multiple: int) -> Mapping:
    """`axis`, padded to the next multiple if it is not one."""
    return pad(axis, round_up(axis.size, multiple)) if axis.size % multiple else m[axis]
