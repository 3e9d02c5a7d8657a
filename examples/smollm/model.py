"""A Llama model as one kernel of blocks, for a whole prompt or for one more token.

A prompt leaves its layouts to the blocks. One token's steps are so short that moves between layouts would
take most of its time, so its weights are `laid` such that each result lies where the next step wants it.
"""

from typing import Annotated, Any

from rngd_jit import Context, HbmScalar, HbmTensor, Kernel, Mapping, axes, bf16, device, f32, i32, m, pad
from rngd_kernels import ops

from .checkpoint import Config


def dealt(Rows: Mapping, slices: int, multiple: int = 1) -> tuple[Mapping, Mapping]:
    """The slices' part of `Rows`, and each slice's own."""
    each = -(-Rows.size // (slices * multiple)) * multiple
    return pad(Rows, slices * each).split(each)


def model(config: Config, capacity: int, tokens: int) -> tuple[Kernel, Mapping, tuple[Mapping, ...]]:
    """The kernel, and the mappings of its cache and its weights. Several tokens must start at position 0."""
    layers, kv_heads, size = config.num_hidden_layers, config.num_key_value_heads, config.head_size
    T, C, V, W = axes(T=tokens, C=capacity, V=config.vocab_size, W=config.hidden_size)
    L, Norm, Kind = axes(L=layers, Norm=2 * layers + 1, Kind=2)  # gate or up; key or value
    Pe, F = axes(Pe=8, F=config.intermediate_size // 8)  # each PE has its own part of the MLP
    G, R, D = axes(G=kv_heads, R=config.num_attention_heads // kv_heads, D=size)
    # A key head's Parts are its queries, key and value. Each is held in Blocks of Pairs that turn together.
    Part, Block, To, From, Pair = axes(Part=R.size + 2, Block=size // 8, To=2, From=2, Pair=4)
    Cache = m[L, Kind, G, C, D]
    Layers = m[L, G, Block, From, Part, Pair, W], m[L, G, W, R, D], m[L, Pe, Kind, F, W], m[L, Pe, W, F]
    Weights = m[V, W], m[Norm, W], *Layers

    (Ws, Wo), (Fs, Fo), (Gs, Go) = dealt(W, 16, 4), dealt(F, 64, 4), dealt(G, 4)
    (Bs, Bo), (Ds, Do) = dealt(Block, 8), dealt(D, 8, 8)
    first = pad(1, 2)  # attention stays in one cluster, and so needs no sync
    home, heads = (m[2], m[16, Ws]), (first, m[Gs, Bs, pad(1, 4), From])

    def laid(ctx: Context, x: Any, *where: Mapping) -> Any:
        return ops.place(ctx, x, *where) if tokens == 1 else x

    def norm(ctx: Context, x: Any, gain: Any) -> Any:
        return laid(
            ctx, ops.rms_norm(ctx, x, gain, over=W, eps=config.rms_norm_eps, dtype=bf16), m[2], m[256], W
        )

    def added(ctx: Context, x: Any, a: Any, weights: Any, Parts: Any, *over: Any) -> Any:
        """`x + a @ weights`. One token's `Parts` are summed only once each slice has them all."""
        y = ops.contract(ctx, a, weights, over=over if tokens == 1 else (Parts, *over))
        y = ops.reduce(ctx, ops.place(ctx, y, *home, m[Parts, Wo]), over=Parts) if tokens == 1 else y
        return ops.binary(ctx, x, y, "add")

    def attention(ctx: Context, y: Any, mask: Any, cache: Any, position: Any) -> Any:
        y = ops.place(ctx, y, first, m[Gs, Bs, pad(1, 8)], m[Part, Go, T, Bo, To, Pair])
        y = y.reshape(first, m[Gs, Ds, pad(1, 8)], m[Part, Go, T, Do])
        q, new = (
            y.tile(start, Part, Some.size).reshape(first, y.slice, m[pad(Some, Part), Go, T, Do])
            for start, Some in ((0, R), (R.size, Kind))
        )
        own = y.tile(R.size, Part, 1), y.tile(R.size + 1, Part, 1)
        if tokens > 1:
            a = ops.causal_attention(ctx, q, *own, tokens=T, head=D)
        else:
            a = ops.attention(ctx, q, cache.tile(0, Kind, 1), cache.tile(1, Kind, 1), mask, head=D, own=own)
        ops.store(ctx, new, cache.tile(position, C, tokens).reshape(pad(m[Kind, G, pad(T, C), D], Cache)))
        return a

    @device()
    def forward(
        ctx: Context,
        x: Annotated[HbmTensor, bf16, m[T, W]],
        turns: Annotated[HbmTensor, f32, m[T, Block, From, Part, To, Pair]],
        mask: Annotated[HbmTensor, i32, C],
        position: Annotated[HbmScalar, i32],
        cache: Annotated[HbmTensor, bf16, Cache],
        weights: tuple[*(Annotated[HbmTensor, bf16, each] for each in Weights)],  # type: ignore[valid-type]
    ) -> HbmTensor:
        (table, gains, *matrices), at = weights, position.to_spm(ctx.tdma)
        y, gains = ops.cast(ctx, laid(ctx, x, *home, Wo), f32), laid(ctx, gains, *home, m[Norm, Wo])
        turns = laid(ctx, turns, *heads, m[Part, Bo, To, Pair])
        for n in range(L.size):
            qkv, out, gate_up, down = (each.tile(n, L, 1) for each in matrices)
            h = norm(ctx, y, gains.tile(2 * n, Norm, 1))
            h = ops.contract(ctx, h, laid(ctx, qkv, *heads, m[Go, Bo, Part, Pair, W]), over=W)
            h = ops.cast(ctx, ops.reduce(ctx, ops.binary(ctx, turns, h, "multiply"), over=From), bf16)
            h = attention(ctx, h, mask, cache.tile(n, L, 1), at)
            y = added(ctx, y, h, laid(ctx, out, first, m[Gs, Ws, pad(1, 4)], m[Go, Wo, R, D]), G, R, D)

            h = norm(ctx, y, gains.tile(2 * n + 1, Norm, 1))
            h = ops.contract(ctx, h, laid(ctx, gate_up, Pe / 4, m[Pe % 4, Fs], m[Kind, Fo, W]), over=W)
            h = h if tokens == 1 else ops.store(ctx, h, m[Kind, T, Pe, F])
            h = ops.swiglu(ctx, h.tile(0, Kind, 1), h.tile(1, Kind, 1), dtype=bf16)
            h = laid(ctx, h, Pe / 4, m[Pe % 4, 64], F)
            y = added(ctx, y, h, laid(ctx, down, Pe / 4, m[Pe % 4, Ws, pad(1, 4)], m[Wo, F]), Pe, F)
        return ops.store(
            ctx, ops.contract(ctx, norm(ctx, y, gains.tile(2 * L.size, Norm, 1)), table, over=W), m[T, V]
        )

    return forward, Cache, Weights
