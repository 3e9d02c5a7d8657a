"""The steps that a decoder's kernels are made of, for one token.

A matrix's rows are dealt to the slices, eight each, and wait in the TRF. Each of those slices streams a whole
copy of the input vector past them. No weight depends on the token, so their loads run ahead.
"""

from typing import TYPE_CHECKING

from rngd_jit import (
    Axis,
    BinaryArgMode,
    ClipBinaryOpF32,
    Context,
    DmTensor,
    FpBinaryOp,
    FpMulAlu,
    FpTernaryOp,
    FpUnaryOp,
    HbmTensor,
    IntraSliceReduceOpF32,
    LaneMode,
    Mapping,
    Stash,
    SwitchConfig,
    TagMode,
    VrfTensor,
    axes,
    bf16,
    f32,
    m,
    pad,
)

if TYPE_CHECKING:
    from rngd_jit.language.contraction import ContractTensor

MUL0 = FpBinaryOp.MulF(FpMulAlu.Mul0)
HOME = pad(1, 2), pad(1, 256)
"""Cluster and Slice of the one slice that works on whole vectors."""


def dealt(Rows: Axis) -> tuple[Mapping, Mapping]:
    """Cluster and Slice for eight rows a slice. Each PE takes an equal share, since each has a DMA engine."""
    share = Rows.size // 8
    return m[Rows / (4 * share)], m[Rows / share % 4, pad(Rows % share / 8, 64)]


def copies(ctx: Context, x: DmTensor, Vector: Axis, Rows: Axis) -> DmTensor:
    """A bf16 vector in every slice that has some of `Rows`.

    DMA would read it once for each, so it deals one flit to a slice, and the switch passes those round.
    """
    cluster, slices = dealt(Rows)
    Ring, Flit = axes(Ring=256, Flit=16)
    flits = x.to_dm(ctx.tdma, pad(Vector / 16, 256), Vector % 16, cluster=cluster)
    # A ring waits for all its slices, so those beyond the vector send too, and their flits are dropped.
    return (
        ctx.main.begin(flits.reshape(cluster, Ring, Flit))
        .fetch(m[1], Flit)
        .switch(SwitchConfig.Broadcast01(slice1=256, slice0=1, time0=1), slices, Ring)
        .collect()
        .commit_trim()
        .commit()
        .reshape(cluster, slices, pad(Vector, Ring.size * Flit.size))
        .unpad(Vector)
    )


def gathered(ctx: Context, x: DmTensor, element: Mapping | Axis) -> DmTensor:
    """`x` at `HOME`."""
    return x.to_dm(ctx.tdma, HOME[1], element, cluster=HOME[0])


def operand(ctx: Context, x: DmTensor) -> VrfTensor:
    return ctx.sub.begin(x).fetch(*x.element.split(8)).fetch_cast(f32).collect().to_vrf()


def product(ctx: Context, matrix: HbmTensor, x: DmTensor, Rows: Axis) -> "ContractTensor":
    """`matrix @ x` as a stream of one flit a slice, for the caller to finish. `x` comes from `copies`."""
    rows = matrix.to_dm(ctx.tdma, *dealt(Rows), m[Rows % 8, x.element])
    stationary = ctx.sub.begin(rows).fetch(Rows % 8, x.element).collect().to_trf(Rows % 8)
    return (
        ctx.main.begin(x)
        .fetch(*x.element.split(16))
        .collect()
        .contract_outer(stationary)
        .contract_packet(m[1])
        .contract_time(m[1])
        .contract_lane(LaneMode.Interleaved)
    )


def add_product(ctx: Context, residual: DmTensor, matrix: HbmTensor, x: DmTensor, Rows: Axis) -> DmTensor:
    return (
        product(ctx, matrix, x, Rows)
        .vector_init()
        .vector_intra_slice_tag(TagMode.Zero)
        .vector_clip(ClipBinaryOpF32.Add, operand(ctx, residual))
        .vector_final()
        .commit_trim()
        .commit()
    )


def swiglu(ctx: Context, gate: HbmTensor, up: HbmTensor, x: DmTensor, Rows: Axis) -> DmTensor:
    """`silu(gate @ x) * (up @ x)`, in bf16."""
    gates = (
        product(ctx, gate, x, Rows)
        .vector_init()
        .vector_intra_slice_tag(TagMode.Zero)
        .vector_narrow_split()
        .vector_stash()
        .vector_fp_unary(FpUnaryOp.Sigmoid)
        .vector_fp_binary(MUL0, Stash)
        .vector_widen_concat()
        .vector_final()
        .to_vrf()
    )
    return (
        product(ctx, up, x, Rows)
        .vector_init()
        .vector_intra_slice_tag(TagMode.Zero)
        .vector_narrow_split()
        .vector_fp_binary(MUL0, gates)
        .vector_widen_concat()
        .vector_final()
        .commit_trim()
        .commit_cast(bf16)
        .commit()
    )


def normalized(ctx: Context, x: DmTensor, gain: HbmTensor, Hidden: Axis, epsilon: float) -> DmTensor:
    """RMSNorm of an f32 vector at `HOME`, to bf16."""
    mean_square = (
        ctx.main.begin(x)
        .fetch(Hidden / 8, Hidden % 8)
        .collect()
        .vector_init()
        .vector_intra_slice_tag(TagMode.Zero)
        .vector_narrow_split()
        .vector_fp_binary_with_mode(MUL0, BinaryArgMode.Mode00, 0.0)
        .vector_fp_ternary(FpTernaryOp.FmaF, (1 / Hidden.size, epsilon / Hidden.size))
        .vector_intra_slice_reduce(IntraSliceReduceOpF32.Add, Hidden)
        .vector_widen_pad()
        .vector_final()
        .commit_trim()
        .commit()
    )
    root = (
        ctx.main.begin(mean_square)
        .fetch(m[1], mean_square.element)
        .collect()
        .vector_init()
        .vector_intra_slice_tag(TagMode.Zero)
        .vector_narrow_trim()
        .vector_fp_unary(FpUnaryOp.Sqrt)
        .vector_widen_pad()
        .vector_final()
        .to_vrf()
    )
    return (
        ctx.main.begin(x)
        .fetch(Hidden / 8, Hidden % 8)
        .collect()
        .vector_init()
        .vector_intra_slice_tag(TagMode.Zero)
        .vector_narrow_split()
        .vector_fp_binary(MUL0, operand(ctx, gain.to_dm(ctx.tdma, *HOME, Hidden)))
        .vector_fp_div(root)
        .vector_widen_concat()
        .vector_final()
        .commit_trim()
        .commit_cast(bf16)
        .commit()
    )


def rotated(ctx: Context, x: DmTensor, turns: HbmTensor, Heads: Mapping, Head: Axis) -> DmTensor:
    """RoPE of f32 heads, to bf16. `turns` holds a 2 x 2 matrix for each pair."""
    To, From, Pair = axes(To=2, From=2, Pair=Head.size // 2)
    where, Matrices = (x.cluster, x.slice), m[To, From, Pair]
    return (
        ctx.main.begin(x.reshape(*where, m[Heads, From, Pair]))
        .fetch(m[Heads, To, Pair / 8, From], Pair % 8)
        .collect()
        .vector_init()
        .vector_intra_slice_tag(TagMode.Zero)
        .vector_narrow_split()
        .vector_fp_binary(MUL0, operand(ctx, turns.reshape(Matrices).to_dm(ctx.tdma, *where, Matrices)))
        .vector_intra_slice_reduce(IntraSliceReduceOpF32.Add, From)
        .vector_widen_concat()
        .vector_final()
        .commit_trim()
        .commit_cast(bf16)
        .commit()
        .reshape(*where, m[Heads, Head])
    )


def converted(ctx: Context, x: DmTensor) -> DmTensor:
    """f32 to bf16, or the reverse."""
    dtype = bf16 if x.dtype == f32 else f32
    return ctx.main.begin(x).fetch(*x.element.split(8)).fetch_cast(dtype).collect().commit_trim().commit()
