"""A Llama decoder on the card: one fused kernel serves every layer, and weights and caches stay in HBM."""

from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray

from rngd_jit import (
    ArgumentError,
    Context,
    Device,
    DeviceArray,
    DmTensor,
    HbmTensor,
    Kernel,
    Mapping,
    axes,
    bf16,
    device,
    f32,
    i32,
    m,
    pad,
)
from rngd_kernels import CachedAttention, embedding

from .checkpoint import Config, Weights
from .steps import HOME, add_product, converted, copies, dealt, gathered, normalized, product, rotated, swiglu

MOST_ROWS = 512 * 8
"""Of a matrix, in one pass."""


class Kernels:
    """The kernels of one model, and the mappings of their arguments."""

    def __init__(self, config: Config, capacity: int) -> None:
        heads, kv_heads, size = config.num_attention_heads, config.num_key_value_heads, config.head_size
        mixed = (heads + 2 * kv_heads) * size
        for name, value, multiple, most in (
            ("hidden_size", config.hidden_size, 64, 1984),
            ("intermediate_size", config.intermediate_size, 128, MOST_ROWS),
            ("vocab_size", config.vocab_size, 64, 1 << 19),
            ("a head's size", size, 16, 512),
            ("the size of q, k and v together", mixed, 64, MOST_ROWS),
        ):
            if value % multiple or value > most:
                raise ArgumentError(f"{name} must be a multiple of {multiple} up to {most:,}, not {value:,}")
        self.config, self.attention = config, CachedAttention(heads, kv_heads, size, capacity)
        # As in the library's `embedding`, a table is V x W and what it gives is N x W.
        self.N, self.V, self.W = axes(N=1, V=config.vocab_size, W=config.hidden_size)
        self.Mixed, self.A, self.F = axes(Mixed=mixed, A=heads * size, F=config.intermediate_size)
        (self.Turns,) = axes(W=2 * size)

    def widen(self) -> Kernel:
        """An embedding as the f32 residual stream."""
        N, W = self.N, self.W

        @device()
        def widen(ctx: Context, row: Annotated[HbmTensor, bf16, m[N, W]]) -> HbmTensor:
            return converted(ctx, row.to_dm(ctx.tdma, *HOME, W)).to_hbm(ctx.tdma, W)

        return widen

    def layer(self) -> Kernel:
        N, W, Mixed, A, F, Turns = self.N, self.W, self.Mixed, self.A, self.F, self.Turns
        attention, epsilon = self.attention, self.config.rms_norm_eps
        G, R, D = attention.G, attention.R, attention.D
        (Part,) = axes(Part=R.size + 2)

        def split(ctx: Context, mixed: DmTensor, turns: HbmTensor) -> tuple[DmTensor, DmTensor, DmTensor]:
            """q, k and v in bf16, the first two rotated."""
            whole = gathered(ctx, mixed, Mixed).reshape(*HOME, m[Part, G, D])
            turned = rotated(ctx, whole, turns, m[Part, G], D)
            q = turned.tile(0, Part, R.size).reshape(*HOME, m[pad(R, Part.size), G, D])
            return q, turned.tile(R.size, Part, 1), converted(ctx, whole).tile(R.size + 1, Part, 1)

        @device()
        def layer(
            ctx: Context,
            x: Annotated[HbmTensor, f32, m[W]],
            turns: Annotated[HbmTensor, f32, m[N, Turns]],
            slot: Annotated[HbmTensor, i32, pad(1, 2)],
            mask: Annotated[HbmTensor, i32, attention.mask],
            keys: Annotated[HbmTensor, bf16, attention.cache],
            values: Annotated[HbmTensor, bf16, attention.cache],
            attention_gain: Annotated[HbmTensor, bf16, m[W]],
            qkv: Annotated[HbmTensor, bf16, m[Mixed, W]],
            out: Annotated[HbmTensor, bf16, m[W, A]],
            mlp_gain: Annotated[HbmTensor, bf16, m[W]],
            gate: Annotated[HbmTensor, bf16, m[F, W]],
            up: Annotated[HbmTensor, bf16, m[F, W]],
            down: Annotated[HbmTensor, bf16, m[W, F]],
        ) -> HbmTensor:
            with ctx.span("qkv"):
                h = normalized(ctx, x.to_dm(ctx.tdma, *HOME, W), attention_gain, W, epsilon)
                mixed = product(ctx, qkv, copies(ctx, h, W, Mixed), Mixed).commit_trim().commit()
                q, k, v = split(ctx, mixed, turns)
            with ctx.span("attention"):
                heads = attention.step(ctx, q, k, v, slot, mask, keys, values)
                h = gathered(ctx, heads, m[G, R, D]).reshape(*HOME, A)
                y = add_product(ctx, x.to_dm(ctx.tdma, *dealt(W), W % 8), out, copies(ctx, h, A, W), W)
            with ctx.span("mlp"):
                h = normalized(ctx, gathered(ctx, y, W), mlp_gain, W, epsilon)
                h = swiglu(ctx, gate, up, copies(ctx, h, W, F), F)
                y = add_product(ctx, y, down, copies(ctx, h, F, W), W)
            return gathered(ctx, y, W).to_hbm(ctx.tdma, W)

        return layer

    def head(self) -> Kernel:
        """The last norm and the logits, from the embedding table, as many rows at a time as the TRFs take."""
        V, W = self.V, self.W
        rows = max(rows for rows in range(64, MOST_ROWS + 1, 64) if V.size % rows == 0)
        Tile, Row = axes(Tile=V.size // rows, Row=rows)

        @device()
        def head(
            ctx: Context,
            x: Annotated[HbmTensor, f32, m[W]],
            gain: Annotated[HbmTensor, bf16, m[W]],
            table: Annotated[HbmTensor, bf16, m[V, W]],
        ) -> HbmTensor:
            h = normalized(ctx, x.to_dm(ctx.tdma, *HOME, W), gain, W, self.config.rms_norm_eps)
            h = copies(ctx, h, W, Row)
            logits = DmTensor.new(f32, *dealt(Row), m[Tile, Row % 8])
            for n in range(Tile.size):
                matrix = table.reshape(m[Tile, Row, W]).tile(n, Tile, 1)
                product(ctx, matrix, h, Row).commit_trim().commit_view(logits.tile(n, Tile, 1))
            # Collected in one slice of each PE, they reach HBM in whole blocks.
            tiles = logits.to_dm(ctx.tdma, m[Row / (rows // 8) % 4, pad(1, 64)], m[Tile, Row % (rows // 8)])
            return tiles.to_hbm(ctx.tdma, m[Tile, Row]).reshape(V)

        return head


def rotations(config: Config, capacity: int) -> NDArray[Any]:
    """For each position, the 2 x 2 matrices that turn a head's pairs."""
    pairs = config.head_size // 2
    angles = np.arange(capacity)[:, None] / config.rope_theta ** (np.arange(pairs) / pairs)
    return np.hstack([np.cos(angles), -np.sin(angles), np.sin(angles), np.cos(angles)])


class Decoder:
    """A model in a device's HBM, with a cache for `capacity` tokens. `cycles` has each step's."""

    def __init__(self, dev: Device, config: Config, weights: Weights, capacity: int) -> None:
        kernels = Kernels(config, capacity)
        W, Mixed, A, F = kernels.W, kernels.Mixed, kernels.A, kernels.F

        def weight(name: str) -> NDArray[Any]:
            return weights[f"model.{name}.weight"]

        def upload(name: str, mapping: Mapping) -> DeviceArray:
            return dev.upload(weight(name), bf16, mapping)

        def layer(name: str) -> list[DeviceArray]:
            q, k, v = (weight(f"{name}.self_attn.{part}_proj") for part in "qkv")
            # Rows run over a group's heads and then k and v, each for every group.
            q = q.reshape(config.num_key_value_heads, -1, config.head_size, W.size).swapaxes(0, 1)
            return [
                *(dev.zeros(bf16, kernels.attention.cache) for _ in ("keys", "values")),
                upload(f"{name}.input_layernorm", m[W]),
                dev.upload(np.vstack([q.reshape(-1, W.size), k, v]), bf16, m[Mixed, W]),
                upload(f"{name}.self_attn.o_proj", m[W, A]),
                upload(f"{name}.post_attention_layernorm", m[W]),
                upload(f"{name}.mlp.gate_proj", m[F, W]),
                upload(f"{name}.mlp.up_proj", m[F, W]),
                upload(f"{name}.mlp.down_proj", m[W, F]),
            ]

        self.cycles: list[int] = []
        self._dev, self._capacity, self._mask = dev, capacity, kernels.attention.mask
        self._layers = [layer(f"layers.{n}") for n in range(config.num_hidden_layers)]
        self._table, self._gain = upload("embed_tokens", m[kernels.V, W]), upload("norm", m[W])
        self._rotations = dev.upload(rotations(config, capacity), f32, m[*axes(V=capacity), kernels.Turns])
        self._embed = embedding(1, config.vocab_size, W.size)
        self._turns = embedding(1, capacity, kernels.Turns.size, f32)
        self._widen, self._layer, self._head = kernels.widen(), kernels.layer(), kernels.head()

    def step(self, token: int) -> NDArray[Any]:
        """Takes the next token of the sequence, and gives the logits of the one after it."""
        position, cycles = len(self.cycles), []
        if position == self._capacity:
            raise ArgumentError(f"the cache is full at {position:,} tokens; give the decoder more capacity")

        def launch(kernel: Kernel, *arguments: object) -> DeviceArray:
            run = self._dev.launch(kernel, *arguments)
            cycles.append(run.timing.cycles)
            return run.outputs[0]

        x = launch(self._widen, launch(self._embed, self._table, [token]))
        turns = launch(self._turns, self._rotations, [position])
        slot = self._dev.upload(position, i32, pad(1, 2))
        mask = self._dev.upload((np.arange(self._capacity) <= position).astype(np.int32), i32, self._mask)
        for resident in self._layers:
            x = launch(self._layer, x, turns, slot, mask, *resident)
        logits = launch(self._head, x, self._gain, self._table).numpy()
        self.cycles.append(sum(cycles))
        return logits
