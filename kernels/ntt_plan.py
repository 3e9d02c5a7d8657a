"""The host's part of the negacyclic NTT: its stages, its root of unity and its tables.

The transform is Stockham's, so input and output are both in natural order. A stage reads a polynomial as
`[radix, rest, done]`, multiplies the outer digit by a matrix, and leaves `[rest, radix, done]`. Then it
multiplies each element by a twiddle factor.
"""

from __future__ import annotations

from math import isqrt
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rngd_jit import ArgumentError
from rngd_jit.chip import LANES, SLICES_PER_CHIP, VRF_BYTES

from ._common import ceil_div, check_choice, check_sizes, factory
from ._residues import OPERAND, check_modulus, shoup

LIMBS = 4
"""The signed bytes of a residue."""
_LONGEST = SLICES_PER_CHIP * OPERAND  # an operand's worth in every slice
_RADIX_BITS = 5  # with more than 32 terms, a sum's two halves could overflow i32 as they are joined


class Stage(NamedTuple):
    radix: int
    rest: int
    done: int


class NttTables(NamedTuple):
    """The arguments of an `ntt` kernel that follow the polynomials."""

    matrices: NDArray[np.int8]
    twiddles: NDArray[np.int32]


class Plan:
    """The stages and the tables' sizes for `n` coefficients. Refuses what has no transform."""

    def __init__(self, n: int, modulus: int) -> None:
        check_sizes(n=n)
        self.n, self.modulus = int(n), check_modulus(modulus)
        _check_ring(self.n, self.modulus)
        self.width = max(self.n, LANES)
        """A polynomial's positions. The matrices are zero at those past `n`."""
        bits = self.width.bit_length() - 1
        count = ceil_div(bits, _RADIX_BITS)
        self.stages: list[Stage] = []
        done = 1
        for at in range(count):
            radix = 1 << (bits + count - 1 - at) // count
            self.stages.append(Stage(radix, self.width // (radix * done), done))
            done *= radix
        # Tables come in whole operands, which the switch broadcasts as one flit from each slice.
        self.matrix_bytes = max((LIMBS * self.stages[0].radix) ** 2, VRF_BYTES)
        self.period = max(self.width, OPERAND)
        """The twiddles of a stage. Those of a short polynomial repeat."""


@factory
def ntt_root(n: int, modulus: int) -> int:
    """The root of unity that `ntt_tables` takes by default: the least one of order `2 * n`."""
    plan = Plan(n, modulus)
    n, p = plan.n, plan.modulus
    nonresidue = next(g for g in range(2, p) if pow(g, p // 2, p) == p - 1)
    return int(_powers(pow(nonresidue, p // (2 * n), p), 2 * n, p)[1::2].min())


@factory
def ntt_tables(n: int, modulus: int, inverse: bool = False, root: int | None = None) -> NttTables:
    """The tables that make an `ntt` kernel the transform or its inverse. `root ** n` must be -1."""
    plan = Plan(n, modulus)
    n, p = plan.n, plan.modulus
    check_choice("inverse", inverse, (False, True))
    root = ntt_root(n, p) if root is None else _check_root(root, n, p)
    powers = _powers(pow(root, -1, p) if inverse else root, 2 * n, p)
    matrices = np.zeros((len(plan.stages), plan.matrix_bytes), np.int8)
    twiddles = np.empty((len(plan.stages), 2, plan.period), np.int32)
    for at, stage in enumerate(plan.stages):
        limbs = _limbs(_matrix(stage, n, powers, inverse), p).ravel()
        matrices[at, : limbs.size] = limbs
        if at + 1 < len(plan.stages):
            factors = powers[_twiddle_exponents(plan.stages[at + 1], inverse)]
        else:
            factors = powers[:n] * pow(n, -1, p) % p if inverse else np.ones(n, np.int64)
        twiddles[at] = np.tile(shoup(factors, p), plan.period // n)
    return NttTables(matrices, twiddles)


def _matrix(stage: Stage, n: int, powers: NDArray[np.int64], inverse: bool) -> NDArray[np.int64]:
    """`[output, input]`. The forward transform's first takes the twiddles that would come before it."""
    live = min(stage.radix, n)
    outputs, inputs = np.ogrid[:live, :live]
    twist = int(stage.done == 1 and not inverse)
    return np.pad(powers[inputs * (2 * outputs + twist) * (n // live) % (2 * n)], (0, stage.radix - live))


def _twiddle_exponents(stage: Stage, inverse: bool) -> NDArray[np.int64]:
    """Of the root, for each input of `stage`. The inverse leaves its negacyclic twist to the very end."""
    digit, _, done = np.indices(stage, np.int64).reshape(3, -1)
    exponents: NDArray[np.int64] = digit * stage.rest * (2 * done + int(not inverse))
    return exponents


def _limbs(matrix: NDArray[np.int64], modulus: int) -> NDArray[np.int8]:
    """`[output, its limb, input's limb, input]`. Each input limb's weight is multiplied in and reduced."""
    weighted = (matrix[:, None, :] << 8 * np.arange(LIMBS)[:, None]) % modulus
    left = np.where(weighted > modulus // 2, weighted - modulus, weighted)
    limbs = []
    for _ in range(LIMBS):
        limbs.append(left.astype(np.int8))
        left = (left - limbs[-1]) >> 8
    return np.stack(limbs, axis=1)


def _powers(base: int, count: int, modulus: int) -> NDArray[np.int64]:
    powers = np.ones(1, np.int64)
    while powers.size < count:
        powers = np.concatenate([powers, powers * pow(base, powers.size, modulus) % modulus])
    return powers


def _is_prime(number: int) -> bool:
    return bool((number % np.arange(2, isqrt(number) + 1)).all())


def _check_ring(n: int, modulus: int) -> None:
    if n & n - 1 or n > _LONGEST:
        raise ArgumentError(
            f"an NTT's n is a power of two of at most {_LONGEST:,}, so that a polynomial fits the VRFs, "
            f"not {n:,}; the nearest is {min(1 << n.bit_length(), _LONGEST):,}"
        )
    if modulus % (2 * n) != 1 or not _is_prime(modulus):
        fault = f"is {modulus % (2 * n):,} modulo {2 * n:,}" if modulus % (2 * n) != 1 else "is not prime"
        largest = next(p for p in range(2**31 - 2 * n + 1, 1, -2 * n) if _is_prime(p))
        raise ArgumentError(
            f"a negacyclic NTT of {n:,} needs a prime modulus that is 1 modulo {2 * n:,}, but {modulus:,} "
            f"{fault}; the largest that would work is {largest}"
        )


def _check_root(root: object, n: int, modulus: int) -> int:
    if not isinstance(root, int | np.integer) or pow(int(root), n, modulus) != modulus - 1:
        raise ArgumentError(
            f"the root is an integer with root ** {n} = -1 modulo {modulus}, such as {ntt_root(n, modulus)}, "
            f"not {root!r}"
        )
    return int(root)
