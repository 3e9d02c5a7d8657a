"""What each family of CPUs multiplies with. Packing and tiles are written once, in terms of this table.

A *cell* is 32 bits of a packed operand: four bytes, two 16-bit integers or one float. A vector of *weights*
has a cell or two for each of its lanes, and meets as many cells of a *row*, repeated across it.
"""

from __future__ import annotations

from typing import NamedTuple

from llvmlite import ir

from rngd_jit.chip import LANES
from rngd_jit.dtypes import DType
from rngd_jit.machine import cpu
from rngd_jit.machine.engines.intrinsics import I8, I16, I32
from rngd_jit.machine.engines.simd import F32, Value, Writer

BIASES = 0x80808080
"""A cell of a row of zeros, where rows are biased."""


class MicroKernel(NamedTuple):
    name: str
    needs: tuple[str, ...]
    """LLVM's names for features of the CPU."""
    cells: int
    """Of a vector. Where the CPU's are shorter, LLVM takes two."""
    accumulators: int
    """The vectors of sums that fit in registers beside their operands."""
    bytes_dot: str = ""
    """The intrinsic that adds four products of bytes to each cell. Without one, bytes are widened."""
    pairs_dot: str = ""
    """The one that sums two products of 16 bits. Without one, LLVM is left to find it."""
    fuses: bool = True
    """Whether it has a fused multiply-add."""


_PAIRS_512, _PAIRS_256 = "x86.avx512.pmaddw.d.512", "x86.avx2.pmadd.wd"
MICRO_KERNELS = (
    MicroKernel("avx512_vnni", ("avx512bw", "avx512vnni"), 16, 16, "x86.avx512.vpdpbusd.512", _PAIRS_512),
    MicroKernel("avx512", ("avx512bw",), 16, 16, "", _PAIRS_512),
    MicroKernel("avx_vnni", ("avxvnni", "fma"), 8, 8, "x86.avx512.vpdpbusd.256", _PAIRS_256),
    MicroKernel("avx2", ("avx2", "fma"), 8, 8, "", _PAIRS_256),
    MicroKernel("arm_dot", ("dotprod",), 8, 8, "aarch64.neon.sdot.v4i32.v16i8"),
    MicroKernel("portable", (), 8, 4, fuses=False),
)
"""The fastest first."""


def best_for(features: frozenset[str]) -> MicroKernel:
    return next(kernel for kernel in MICRO_KERNELS if features.issuperset(kernel.needs))


def chosen() -> MicroKernel:
    return best_for(cpu.target().features)


class Form(NamedTuple):
    """How a micro-kernel holds and multiplies the operands of one contraction."""

    kernel: MicroKernel
    bits: int
    """Of a packed element."""
    tree: int
    """The products that floats sum pairwise. Wrapping sums are exact in any order, so integers have 1."""
    across: bool
    """Whether the stream's columns are the vector's lanes, and so its weights, and the TRF gives the rows."""

    @classmethod
    def of(cls, kernel: MicroKernel, left: DType, right: DType, tree: int, across: bool) -> Form:
        if left.is_float:
            return cls(kernel, 32, tree, across)
        return cls(kernel, 8 if kernel.bytes_dot and max(left.bits, right.bits) <= 8 else 16, 1, across)

    @property
    def name(self) -> str:
        kind = f"tree{self.tree}" if self.is_float else f"i{self.bits}"
        return f"{self.kernel.name}_{kind}" + "_across" * self.across

    @property
    def is_float(self) -> bool:
        return self.bits == 32

    @property
    def lanes(self) -> int:
        return self.kernel.cells if self.across else LANES

    @property
    def width(self) -> int:
        """The cells of a lane. Two floats belong to the two halves of a tree, so it must have halves."""
        return 1 if self.is_float and self.tree == 1 else self.kernel.cells // self.lanes

    @property
    def unit(self) -> int:
        """The elements of a row that one vector of weights meets."""
        return self.width * 32 // self.bits

    @property
    def vector(self) -> ir.VectorType:
        return ir.VectorType(F32 if self.is_float else I32, self.lanes * self.width)

    @property
    def vector_bytes(self) -> int:
        return 4 * self.lanes * self.width

    @property
    def is_biased(self) -> bool:
        """x86 wants one side's bytes unsigned. So rows gain 128, and sums start that much too low."""
        return self.bits == 8 and self.kernel.bytes_dot.startswith("x86")

    def dot(self, w: Writer, sums: Value, row: Value, weights: Value) -> Value:
        """`sums`, with each cell's products of integers added."""
        if self.is_biased:
            return w.call(self.kernel.bytes_dot, sums.type, sums, row, weights)
        if self.bits == 8:  # ARM's vectors have 128 bits
            sides = w.parts(sums, 4), w.parts(w.view(row, I8), 16), w.parts(w.view(weights, I8), 16)
            halves = zip(*sides, strict=True)
            return w.joined([w.call(self.kernel.bytes_dot, half[0].type, *half) for half in halves])
        pairs = w.view(row, I16), w.view(weights, I16)
        if self.kernel.pairs_dot:
            return w.b.add(sums, w.call(self.kernel.pairs_dot, sums.type, *pairs))
        products = w.b.mul(*(w.b.sext(side, ir.VectorType(I32, side.type.count)) for side in pairs))
        return w.b.add(sums, w.b.add(*w.neighbours(products)))
