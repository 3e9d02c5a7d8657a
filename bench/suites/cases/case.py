"""What the suites share: a case that NumPy can check, and its data."""

from collections.abc import Callable, Sequence
from functools import cache
from math import prod
from typing import Any

import attrs
import numpy as np
from numpy.typing import NDArray

from rngd_jit import DType, Kernel, f32, i8, i32
from rngd_jit.chip import LANES
from rngd_kernels.contraction import PACKETS

Array = NDArray[Any]

SLICE_BYTES = 64 << 10
"""What each slice takes in a case that only streams data: 32 MiB in all, which dwarfs start-up."""


def peak_mac_per_ns(dtype: DType) -> int:
    """Of one slice."""
    return LANES * dtype.elements(max(PACKETS))


def random_array(dtype: DType, shape: Sequence[int], seed: int) -> Array:
    """i8 and i32 cover their range and f32 lies in [-4, 4). Other types hold whole numbers from -8 to 7.

    Sums of products of those are exact in float32 in any order, so NumPy's must equal the card's.
    """
    rng, size = np.random.default_rng(seed), prod(shape)
    if dtype == f32:
        return rng.random(shape, np.float32) * 8 - 4
    # Raw words are drawn several times faster than bounded integers.
    noise = np.asarray(rng.bit_generator.random_raw(size * dtype.numpy.itemsize // 8 + 1))
    if dtype in (i8, i32):
        return noise.view(dtype.numpy)[:size].reshape(shape)
    return _small_numbers(dtype)[noise.view(np.uint8)[:size]].reshape(shape)


@cache
def _small_numbers(dtype: DType) -> Array:
    return (np.arange(256) % 16 - 8).astype(dtype.numpy)


@attrs.frozen(kw_only=True)
class Case:
    """A kernel on random data, and the NumPy that gives its result. See `rngd_jit.tools.bench.Case`."""

    suite: str
    parameters: dict[str, int | str]
    kernel: Callable[[], Kernel]
    inputs: Sequence[tuple[DType, Sequence[int]]]
    """The type and shape of each argument."""
    expected: Callable[..., Array]
    focus: str | None = "pass"
    nbytes: int = 0
    peak_mac_per_ns: int = 0
    tolerance: float = 0.0
    card_cycles: int | None = None
    vendor_cycles: int | None = None

    @property
    def name(self) -> str:
        parts = (v if isinstance(v, str) else f"{key.lower()}{v}" for key, v in self.parameters.items())
        return "-".join((self.suite, *parts))

    def arrays(self) -> list[Array]:
        return [random_array(dtype, shape, seed) for seed, (dtype, shape) in enumerate(self.inputs)]

    def is_correct(self, result: Array) -> bool:
        expected = self.expected(*self.arrays())
        if result.shape != expected.shape:
            return False
        if self.tolerance:
            return np.allclose(result, expected, rtol=self.tolerance, atol=0)
        return np.array_equal(result, expected)
