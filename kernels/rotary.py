"""Rotary position embedding."""

from typing import Annotated

from rngd_jit import (
    ArgumentError,
    Context,
    DType,
    FpBinaryOp,
    HbmTensor,
    Kernel,
    axes,
    bf16,
    device,
    f32,
    m,
    pad,
)
from rngd_jit.chip import HBM_BLOCK_BYTES, SLICES_PER_CHIP, SLICES_PER_CLUSTER, VRF_BYTES

from ._common import ceil_div, check_choice, check_sizes, factory, padded
from ._tiling import TILE_BYTES, power_of_two, tiles
from ._vector import FLOATS, WAYS, committed, like, operand

_MOST_ANGLES = f32.elements(VRF_BYTES) // 2  # each has a cosine and a sine


@factory
def rope(tokens: int = 1024, heads: int = 32, dim: int = 128, *, dtype: DType = bf16) -> Kernel:
    """A kernel that rotates `x[tokens, heads, dim]` by f32 tables `cos` and `sin` of `(tokens, dim / 2)`.

    Element `i` of a head pairs with element `i + dim / 2`, as in Hugging Face's Llama: `(a, b)` becomes
    `(a * cos - b * sin, a * sin + b * cos)`.
    """
    check_sizes(tokens=tokens, heads=heads, dim=dim)
    check_choice("dtype", dtype, FLOATS)
    if dim % 2 or dim > 2 * _MOST_ANGLES:
        raise ArgumentError(
            f"dim must be even, and at most {2 * _MOST_ANGLES:,} for a token's angles to fit the VRF, "
            f"not {dim:,}"
        )
    T, H, D, A, Half = axes(T=tokens, H=heads, D=dim, A=dim // 2, Half=2)
    Angles = padded(A, WAYS)
    Heads = m[T, H, D / A.size, pad(D % A.size, Angles.size)]
    Pairs = m[T, H, Half, Angles]
    head_bytes = dtype.nbytes(2 * Angles.size)
    # A token's heads part ways only to fit or to fill the chip, since each part loads the angles again.
    spare = min(
        SLICES_PER_CHIP // power_of_two(T.size), power_of_two(ceil_div(H.size * head_bytes, HBM_BLOCK_BYTES))
    )
    needed = power_of_two(ceil_div(H.size * head_bytes, TILE_BYTES))
    parts = min(max(spare, needed), power_of_two(H.size), SLICES_PER_CLUSTER)
    Parts, Own = padded(H, parts).split(ceil_div(H.size, parts))
    most = min(TILE_BYTES // (Own.size * head_bytes), _MOST_ANGLES // Angles.size)

    @device()
    def rope(
        ctx: Context,
        x: Annotated[HbmTensor, dtype, Heads],
        cos: Annotated[HbmTensor, f32, m[T, Angles]],
        sin: Annotated[HbmTensor, f32, m[T, Angles]],
    ) -> HbmTensor:
        y = HbmTensor.new(dtype, Heads)
        for tile in tiles(ctx, T, most, group=Parts):
            c, s = (operand(ctx, tile.load(ctx, table, Angles), tile.local, Angles) for table in (cos, sin))
            part = tile.load(ctx, x.reshape(Pairs), m[Own, Half, Angles])
            turned = like(part)
            for half, (factors, op) in enumerate([((c, s), FpBinaryOp.SubF), ((s, c), FpBinaryOp.AddF)]):
                result = (
                    ctx.main.begin(part)
                    .fetch(m[tile.local, Own, Angles / WAYS, Half], Angles % WAYS)
                    .fetch_cast(f32)
                    .collect()
                    .vector_init()
                    .vector_intra_slice_unzip(Half)
                    .vector_narrow_split()
                    .vector_fp_binary(FpBinaryOp.MulFMul0, *factors)
                    .vector_fp_zip(op)
                    .vector_widen_concat()
                    .vector_final()
                )
                committed(result, turned.tile(half, Half, 1))
            turned.to_hbm_view(ctx.tdma, tile.of(y.reshape(Pairs)))
        return y

    return rope
