"""An INT8 contraction in every slice: rows of activations against eight lanes of weights."""

from typing import Annotated

from rngd_jit import (
    ArgumentError,
    Context,
    DmTensor,
    HbmTensor,
    Kernel,
    LaneMode,
    TagMode,
    axes,
    device,
    i8,
    i32,
    m,
)
from rngd_jit.chip import FLIT_BYTES, LANES, SLICES_PER_CLUSTER, SLICES_PER_PE

from ._common import check_sizes, factory, padded

PACKETS = (32, 64)


@factory
def int8_contraction(
    rows: int = 1024,
    k: int = 256,
    *,
    packet: int | None = None,
    reuse: int = 1,
    sweeps: int = 1,
    passes: int = 1,
    vector: bool = False,
    pe: int = 8,
) -> Kernel:
    """A kernel for `y[s, m, t, n] = sum over k of x[s, m, k] * w[s, t, n, k]`, in int32.

    `x` is `(64 * pe, rows, k)` and `w` is `(64 * pe, sweeps * reuse, 8, k)`; slice `s` takes part `s`.

    Args:
        packet: The bytes that a lane takes at once, 32 or 64; by default the wider, unless it needs more
            padding. `k` is padded to whole packets.
        reuse: The TRF rows that each fetched packet meets, by a time broadcast.
        sweeps: How often the rows are fetched, each time against other TRF rows.
        passes: How often the whole contraction is issued. Two counts give the time of one pass by
            difference, as on a card.
        vector: Whether the results go through an empty vector pass.
    """
    check_sizes(rows=rows, k=k, reuse=reuse, sweeps=sweeps, passes=passes, pe=pe)
    width = packet if packet is not None else 64 if -k % 64 < FLIT_BYTES else 32
    if width not in PACKETS:
        raise ArgumentError(f"a contraction's packet is 32 or 64 bytes, not {packet!r}")
    on_device = device(chip=1, pe=pe)

    S, M, T, N, K = axes(S=SLICES_PER_PE * pe, M=rows, T=sweeps * reuse, N=LANES, K=k)
    Cluster, Slice = S.split(min(S.size, SLICES_PER_CLUSTER))
    Row = padded(K, width)
    Sweep, Reuse = T.split(reuse)

    @on_device
    def contract(
        ctx: Context,
        x: Annotated[HbmTensor, i8, m[S, M, Row]],
        w: Annotated[HbmTensor, i8, m[S, T, N, Row]],
    ) -> HbmTensor:
        # The weights go first, so that Sub fills the TRF while the rows load.
        w_dm = w.to_dm(ctx.tdma, Cluster, Slice, m[T, N, Row])
        x_dm = x.to_dm(ctx.tdma, Cluster, Slice, m[M, Row])
        w_trf = (
            ctx.sub.begin(w_dm)
            .fetch(m[N, T, Row / FLIT_BYTES], Row % FLIT_BYTES)
            .collect()
            .to_trf(N, m[T, Row])
        )
        # Every pass writes the same tensor, so the store waits for them all.
        y = DmTensor.new(i32, Cluster, Slice, m[M, T, N])
        for _ in range(passes):
            sums = (
                ctx.main.begin(x_dm)
                .fetch(m[Sweep, M, Row / FLIT_BYTES], Row % FLIT_BYTES)
                .collect()
                .contract_outer(w_trf, m[Sweep, M, Row / width, Reuse], Row % width)
                .contract_packet(m[1])
                .contract_time(m[Sweep, M, Reuse])
                .contract_lane(LaneMode.Interleaved)
            )
            out = sums.vector_init().vector_intra_slice_tag(TagMode.Zero).vector_final() if vector else sums
            out.commit_trim(N).commit_view(y)
        return y.to_hbm(ctx.tdma, m[S, M, T, N])

    return contract
