"""The default suite: the INT8 contraction that a user timed on a card, and its variants."""

from functools import cache
from math import prod

import attrs
import numpy as np
from numpy.typing import NDArray

from rngd_jit import Kernel, i8
from rngd_jit.chip import LANES, SLICES_PER_CHIP
from rngd_kernels.contraction import PACKETS, int8_contraction

from .case import peak_mac_per_ns

CARD_ROWS = 1024
CARD_NS = {32: 2330, 64: 2680, 128: 4735, 256: 8820, 512: 17040}
"""One pass without reuse on a card, by K, with either packet; the middle of the range where one was given.

From a thread on forums.furiosa.ai about INT8 contraction stopping at half of peak (SDK 0.9.0).
"""

_ROW_BYTES = 256 << 10  # half of DM, which leaves room for the weights and the results
_EXACT_IN_FLOAT32 = 1024  # so many products of two int8 add up to at most 2 ** 24


@cache
def _noise() -> NDArray[np.int8]:
    """Random bytes for the largest case. Drawing them takes longer than a launch, so all cases share them."""
    words = np.random.default_rng(0).bit_generator.random_raw(SLICES_PER_CHIP * _ROW_BYTES // 8)
    return np.asarray(words).view(np.int8)


@attrs.frozen
class ContractionCase:
    """The same work in each of 512 slices."""

    k: int
    packet: int
    reuse: int
    fetched_rows: int = CARD_ROWS
    """Where so many rows would fill DM, fewer are fetched several times."""

    peak_mac_per_ns = peak_mac_per_ns(i8)
    focus = "pass"
    nbytes = 0
    tolerance = 0.0

    @property
    def name(self) -> str:
        return f"int8-k{self.k}-packet{self.packet}-reuse{self.reuse}"

    @property
    def parameters(self) -> dict[str, int | str]:
        return {"K": self.k, "packet": self.packet, "reuse": self.reuse}

    @property
    def card_cycles(self) -> int | None:
        return CARD_NS.get(self.k) if (self.reuse, self.fetched_rows) == (1, CARD_ROWS) else None

    @property
    def rows(self) -> int:
        return min(self.fetched_rows, _ROW_BYTES // self.k)

    @property
    def sweeps(self) -> int:
        return self.fetched_rows // self.rows

    def kernel(self) -> Kernel:
        return int8_contraction(
            self.rows, self.k, packet=self.packet, reuse=self.reuse, sweeps=self.sweeps, vector=True
        )

    def arrays(self) -> tuple[NDArray[np.int8], NDArray[np.int8]]:
        """`x` and `w`."""
        shape = (SLICES_PER_CHIP, self.rows, self.k)
        weights = (SLICES_PER_CHIP, self.sweeps * self.reuse, LANES, self.k)
        w = np.random.default_rng(1).integers(-128, 128, weights, dtype=np.int8)
        return _noise()[: prod(shape)].reshape(shape), w

    def is_correct(self, y: NDArray[np.int32]) -> bool:
        """Whether every value is NumPy's."""
        x, w = self.arrays()
        if y.shape != (SLICES_PER_CHIP, self.rows, *w.shape[1:3]):
            return False
        # NumPy multiplies floats many times faster than integers, and a slice at a time stays in cache.
        exact = np.float32 if self.k <= _EXACT_IN_FLOAT32 else np.float64
        for rows, weights, sums in zip(x, w, y, strict=True):
            expected = rows.astype(exact) @ weights.reshape(-1, self.k).astype(exact).T
            if not np.array_equal(expected.astype(np.int32), sums.reshape(self.rows, -1)):
                return False
        return True


def int8_sweep() -> list[ContractionCase]:
    """Every K that the card was timed at, with each packet that it fills, without reuse and with."""
    return [
        ContractionCase(k, packet, reuse)
        for reuse in (1, 4)
        for k in CARD_NS
        for packet in PACKETS
        if packet <= k
    ]
