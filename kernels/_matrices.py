"""How the library's matrices lie in HBM."""

from math import gcd

from rngd_jit import Axis, DType, Mapping, axes, chip, m

from ._common import check_sizes, padded

_LONGEST_RUN = chip.DM_BYTES // 8


def axes_for(rows: int, cols: int) -> tuple[Axis, ...]:
    check_sizes(rows=rows, cols=cols)
    return axes(R=rows, C=cols)


def row_major(R: Axis, C: Axis, dtype: DType) -> Mapping:
    """With no padding, unless DMA could then store it only in parts of blocks, which is 40 times slower.

    Whole blocks need a run of rows that ends on one, and a slice that holds all of that run.
    """
    block = dtype.elements(chip.HBM_BLOCK_BYTES)
    run = min(R.size, block // gcd(block, C.size))
    return m[R, C] if run == 1 or dtype.nbytes(run * C.size) <= _LONGEST_RUN else m[R, padded(C, block)]
