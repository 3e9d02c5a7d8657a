"""The same model in float32 NumPy, over a whole sequence at once. It shares no arithmetic with the card's."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .checkpoint import Config, Weights

Array = NDArray[Any]


def forward(config: Config, weights: Weights, ids: Sequence[int]) -> Array:
    """The logits that follow each token: `[len(ids), vocab_size]`."""
    count, size = len(ids), config.head_size
    group = config.num_attention_heads // config.num_key_value_heads
    angles = np.outer(np.arange(count), config.rope_theta ** (-np.arange(0, size, 2) / size))
    cos, sin = (np.tile(wave(angles), 2).astype(np.float32) for wave in (np.cos, np.sin))

    def weight(name: str) -> Array:
        return weights[f"model.{name}.weight"].astype(np.float32)

    def norm(x: Array, name: str) -> Array:
        return np.asarray(x / np.sqrt((x * x).mean(-1, keepdims=True) + config.rms_norm_eps) * weight(name))

    def rotate(x: Array) -> Array:
        low, high = np.split(x, 2, axis=-1)
        return np.asarray(x * cos + np.concatenate([-high, low], axis=-1) * sin)

    x = weight("embed_tokens")[list(ids)]
    for layer in (f"layers.{n}" for n in range(config.num_hidden_layers)):
        h = norm(x, f"{layer}.input_layernorm")
        q, k, v = (
            (h @ weight(f"{layer}.self_attn.{name}_proj").T).reshape(count, -1, size).swapaxes(0, 1)
            for name in "qkv"
        )
        scores = rotate(q) @ rotate(k).repeat(group, axis=0).swapaxes(1, 2) / size**0.5
        scores = np.where(np.tri(count, dtype=bool), scores, -np.inf)
        shares = np.exp(scores - scores.max(-1, keepdims=True))
        attended = shares / shares.sum(-1, keepdims=True) @ v.repeat(group, axis=0)
        x = x + attended.swapaxes(0, 1).reshape(count, -1) @ weight(f"{layer}.self_attn.o_proj").T

        h = norm(x, f"{layer}.post_attention_layernorm")
        gate, up = (h @ weight(f"{layer}.mlp.{name}_proj").T for name in ("gate", "up"))
        x = x + (gate * (1 + np.tanh(gate / 2)) / 2 * up) @ weight(f"{layer}.mlp.down_proj").T
    return np.asarray(norm(x, "norm") @ weight("embed_tokens").T)
