"""The two ends of a vector pass, which are the same in most kernels."""

from rngd_jit import (
    CollectTensor,
    Context,
    DmTensor,
    DType,
    Mapping,
    TagMode,
    VectorFinalTensor,
    VectorFpTensor,
    VrfTensor,
    bf16,
    f32,
    i32,
    m,
)

FLOATS = (bf16, f32)
WAYS = 8
"""The elements of a packet in the vector engine."""


def wide(dtype: DType) -> DType:
    """The type in which the vector engine computes with `dtype`."""
    return f32 if dtype.is_float else i32


def flits(ctx: Context, x: DmTensor, outer: Mapping, inner: Mapping) -> CollectTensor:
    """Streams `m[outer, inner]` on Main, widened, eight of `inner` at a time."""
    return ctx.main.begin(x).fetch(m[outer, inner / WAYS], inner % WAYS).fetch_cast(wide(x.dtype)).collect()


def floats(stream: CollectTensor) -> VectorFpTensor:
    """Enters the vector engine and goes straight to its float stage."""
    return stream.vector_init().vector_intra_slice_tag(TagMode.Zero).vector_narrow_split()


def committed(stream: VectorFinalTensor, target: DmTensor) -> DmTensor:
    """`target`, once a stream of whole packets is written to it in its type."""
    trimmed = stream.commit_trim(stream.packet)
    (trimmed.commit_cast() if target.dtype == bf16 else trimmed).commit_view(target)
    return target


def like(x: DmTensor) -> DmTensor:
    """An undefined tensor with the type and mappings of `x`."""
    return DmTensor.new(x.dtype, x.cluster, x.slice, x.element)


def operand(ctx: Context, x: DmTensor, outer: Mapping, inner: Mapping) -> VrfTensor:
    """`m[outer, inner]` in the VRF, widened, by way of Sub."""
    stream = ctx.sub.begin(x).fetch(m[outer, inner / WAYS], inner % WAYS)
    return stream.fetch_cast(wide(x.dtype)).collect().to_vrf()
