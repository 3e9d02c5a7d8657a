"""The library's attention, for one token against a cache and for a whole prompt."""

from functools import partial

import attrs
import numpy as np

from rngd_jit import bf16
from rngd_kernels import attention, causal_attention

from .case import Array, Case, peak_mac_per_ns

_ROUNDING = 2**-7
"""Of the weights and of the result, each to bf16."""


@attrs.frozen(kw_only=True)
class AttentionCase(Case):
    """Its tolerance is relative to the largest result, since an average may be near zero."""

    capacity: int = 0
    """Of the cache, if there is one. The last eighth is hidden, and the new row comes just before that."""

    def arrays(self) -> list[Array]:
        q, k, v, *caches = super().arrays()
        shown = self.capacity - self.capacity // 8
        state = [np.array(shown - 1, np.int32), (np.arange(self.capacity) < shown).astype(np.int32)]
        return [q / bf16.numpy.type(8), k, v, *(state + caches if caches else ())]

    def is_correct(self, result: Array) -> bool:
        expected = self.expected(*self.arrays())
        error = self.tolerance * np.abs(expected).max()
        return result.shape == expected.shape and np.allclose(result.astype(np.float32), expected, 0, error)


def _averages(q: Array, keys: Array, values: Array, shown: Array) -> Array:
    """Of one key head."""
    scores = np.where(shown, q.astype(np.float32) @ keys.astype(np.float32).T / q.shape[-1] ** 0.5, -np.inf)
    weights = np.exp(scores - scores.max(-1, keepdims=True))
    return np.asarray(weights @ values.astype(np.float32) / weights.sum(-1, keepdims=True))


def _decoded(q: Array, k: Array, v: Array, slot: Array, mask: Array, keys: Array, values: Array) -> Array:
    keys[:, slot], values[:, slot] = k, v
    heads = zip(np.split(q, len(k)), keys, values, strict=True)
    return np.concatenate([_averages(*head, mask == 1) for head in heads])


def _prompted(q: Array, k: Array, v: Array) -> Array:
    group, shown = q.shape[1] // k.shape[1], np.tri(len(q), dtype=np.bool_)
    heads = range(q.shape[1])
    return np.stack([_averages(q[:, h], k[:, h // group], v[:, h // group], shown) for h in heads], 1)


def decode_case(heads: int, kv_heads: int, size: int, capacity: int) -> Case:
    row, cache = (bf16, (kv_heads, size)), (bf16, (kv_heads, capacity, size))
    return AttentionCase(
        suite="decode",
        parameters={"T": capacity, "H": heads, "G": kv_heads, "D": size},
        kernel=partial(attention, heads, kv_heads, size, capacity),
        inputs=[(bf16, (heads, size)), row, row, cache, cache],
        expected=_decoded,
        focus=None,
        nbytes=2 * bf16.nbytes(kv_heads * capacity * size),
        tolerance=_ROUNDING,
        capacity=capacity,
    )


def causal_case(tokens: int, heads: int, kv_heads: int, size: int) -> Case:
    return AttentionCase(
        suite="causal",
        parameters={"T": tokens, "H": heads, "G": kv_heads, "D": size},
        kernel=partial(causal_attention, tokens, heads, kv_heads, size),
        inputs=[(bf16, (tokens, count, size)) for count in (heads, kv_heads, kv_heads)],
        expected=_prompted,
        focus=None,
        peak_mac_per_ns=peak_mac_per_ns(bf16),
        tolerance=_ROUNDING,
    )


def suite() -> list[Case]:
    """The heads of SmolLM2 135M, Llama 3 8B and Falcon 7B. Decoding is judged by the bytes of its caches."""
    small, llama, falcon = (9, 3, 64), (32, 8, 128), (71, 1, 64)
    return [
        decode_case(*small, 256),
        *(decode_case(*heads, capacity) for heads in (llama, falcon) for capacity in (4096, 131072)),
        *(causal_case(tokens, *small) for tokens in (40, 512)),
        *(causal_case(tokens, *llama) for tokens in (128, 1000, 2048)),
    ]
