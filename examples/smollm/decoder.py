"""The host's side of the model: weights and the cache stay in HBM, and a step is two launches."""

from collections.abc import Sequence
from functools import cache, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rngd_jit import ArgumentError, Device, bf16
from rngd_kernels import embedding

from .checkpoint import Config, Weights
from .model import model

Array = NDArray[Any]


def arranged(config: Config, weights: Weights) -> list[Array]:
    """In the order and the shapes of the model's mappings."""
    width, groups, blocks = config.hidden_size, config.num_key_value_heads, config.head_size // 8

    def stacked(name: str, *shape: int) -> Array:
        layers = range(config.num_hidden_layers)
        return np.stack([weights[f"model.layers.{n}.{name}.weight"].reshape(shape) for n in layers])

    gains = np.stack([stacked(f"{name}_layernorm", width) for name in ("input", "post_attention")], 1)
    qkv = np.concatenate([stacked(f"self_attn.{x}_proj", groups, -1, 2, blocks, 4, width) for x in "qkv"], 2)
    out = stacked("self_attn.o_proj", width, groups, -1, 2, blocks, 4).transpose(0, 2, 1, 3, 5, 4, 6)
    return [
        weights["model.embed_tokens.weight"],
        np.vstack([gains.reshape(-1, width), weights["model.norm.weight"]]),
        qkv.transpose(0, 1, 4, 3, 2, 5, 6),
        out.reshape(*out.shape[:4], -1),
        np.stack([stacked(f"mlp.{name}_proj", 8, -1, width) for name in ("gate", "up")], 2),
        stacked("mlp.down_proj", width, 8, -1).swapaxes(1, 2),
    ]


def rotations(config: Config, positions: Array) -> Array:
    """The 2 x 2 matrix that turns each pair of a query or a key. A value's leaves it as it is."""
    pairs, turned = config.head_size // 2, config.num_attention_heads // config.num_key_value_heads + 1
    angles = np.outer(positions, config.rope_theta ** (-np.arange(pairs) / pairs)).reshape(
        -1, pairs // 4, 1, 4
    )
    angles = angles * (np.arange(turned + 1) < turned)[:, None]
    cos, sin = np.cos(angles), np.sin(angles)
    return np.stack([np.stack([cos, sin], 3), np.stack([-sin, cos], 3)], 2)


class Decoder:
    """A model in a device's HBM, with a cache for `capacity` tokens."""

    def __init__(self, dev: Device, config: Config, weights: Weights, capacity: int) -> None:
        for name, multiple in (("hidden_size", 16), ("intermediate_size", 128), ("head_size", 16)):
            if (size := getattr(config, name)) % multiple:
                raise ArgumentError(f"{name} must be a multiple of {multiple}, not {size:,}")
        self._passes: list[tuple[int, int]] = []
        self._dev, self._config, self._capacity, self._position = dev, config, capacity, 0
        self._model = cache(partial(model, config, capacity))
        self._embed = cache(partial(embedding, vocabulary=config.vocab_size, width=config.hidden_size))
        _, Cache, mappings = self._model(1)
        self._cache = dev.zeros(bf16, Cache)
        self._weights = tuple(map(dev.upload, arranged(config, weights), [bf16] * len(mappings), mappings))

    @property
    def cycles(self) -> list[int]:
        """Of each pass so far. They depend on no value, so they are worked out only when asked for."""
        return [
            self._embed(tokens).estimate().cycles
            + self._model(tokens)[0].estimate(scalars={"position": start}).cycles
            for start, tokens in self._passes
        ]

    def read(self, ids: Sequence[int]) -> Array:
        """The logits that follow each of the next tokens. The first of a sequence go in one pass."""
        if (start := self._position) + len(ids) > self._capacity:
            raise ArgumentError(
                f"the cache is full at {self._capacity:,} tokens; give the decoder more capacity"
            )
        if start and len(ids) > 1:
            return np.stack([self.step(token) for token in ids])
        rows = self._dev.launch(self._embed(len(ids)), self._weights[0], ids)
        turns = rotations(self._config, start + np.arange(len(ids)))
        mask = (np.arange(self._capacity) < start).astype(np.int32)
        run = self._dev.launch(
            self._model(len(ids))[0], *rows.outputs, turns, mask, start, self._cache, self._weights
        )
        self._position += len(ids)
        self._passes.append((start, len(ids)))
        return run.outputs[0].numpy()

    def step(self, token: int) -> Array:
        """The same for one token."""
        return np.asarray(self.read([token])[0])
