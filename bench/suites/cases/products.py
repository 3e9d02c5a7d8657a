"""Whole operations on the contraction planner, and the linear layers of Llama 3 8B."""

from functools import partial

import attrs
import numpy as np

from rngd_jit import DType, bf16, f4e2m1, f8e4m3, f32, i4, i8, i32
from rngd_kernels import conv2d, einsum, expert_linear, scaled_linear

from .case import Array, Case, peak_mac_per_ns

LLAMA_LAYERS = {"q_o": (4096, 4096), "k_v": (1024, 4096), "gate_up": (14336, 4096), "down": (4096, 14336)}
"""The shape of each weight matrix: outputs, then inputs."""
LLAMA_TOKENS = (1, 16, 512)

_whole = partial(Case, focus=None, peak_mac_per_ns=peak_mac_per_ns(bf16))


def _wide(array: Array) -> Array:
    return array.astype(np.float32)


def einsum_case(suite: str, spec: str, **sizes: int) -> Case:
    """In bf16, in and out."""

    def expected(a: Array, b: Array) -> Array:
        return np.asarray(np.einsum(spec, _wide(a), _wide(b), optimize=True)).astype(bf16.numpy)

    return _whole(
        suite=suite,
        parameters={"work": spec, "sizes": "x".join(map(str, sizes.values()))},
        kernel=partial(einsum, spec, bf16, out=bf16, **sizes),
        inputs=[(bf16, [sizes[each] for each in letters]) for letters in spec.split("->")[0].split(",")],
        expected=expected,
    )


def conv_case(
    suite: str, batch: int, side: int, channels: int, filters: int, size: int, stride: int = 1
) -> Case:
    """Of square images, padded so that a stride of 1 keeps their size."""
    padding = size // 2

    def expected(x: Array, w: Array) -> Array:
        framed = np.pad(_wide(x), [(0, 0), (padding, padding), (padding, padding), (0, 0)])
        patches = np.lib.stride_tricks.sliding_window_view(framed, (size, size), (1, 2))[
            :, ::stride, ::stride
        ]
        return np.asarray(np.einsum("byxcij,fijc->byxf", patches, _wide(w), optimize=True)).astype(bf16.numpy)

    return _whole(
        suite=suite,
        parameters={"work": f"conv{size}s{stride}", "sizes": f"{batch}x{side}x{channels}x{filters}"},
        kernel=partial(
            conv2d, batch, side, side, channels, filters, size, stride=stride, padding=padding, out=bf16
        ),
        inputs=[(bf16, (batch, side, side, channels)), (bf16, (filters, size, size, channels))],
        expected=expected,
    )


@attrs.frozen(kw_only=True)
class _Narrowed(Case):
    """Its last argument takes only whole numbers from 0 to `below`."""

    below: int

    def arrays(self) -> list[Array]:
        *others, last = super().arrays()
        return [*others, (np.floor(last) % self.below).astype(last.dtype)]


def scaled_case(m: int, n: int, k: int, weights: DType, block: int) -> Case:
    """Small whole scales keep the sums exact."""
    return _Narrowed(
        suite="products",
        parameters={"work": f"{weights}/{block}", "sizes": f"{m}x{k}x{n}"},
        kernel=partial(scaled_linear, m, n, k, weights=weights, block=block),
        inputs=[(bf16, (m, k)), (weights, (n, k)), (f32, (n, k // block))],
        expected=lambda x, w, scale: _wide(x) @ (_wide(w) * np.repeat(scale, block, axis=1)).T,
        focus=None,
        peak_mac_per_ns=peak_mac_per_ns(bf16),
        below=4,
    )


def expert_case(tokens: int, experts: int, n: int, k: int) -> Case:
    def expected(x: Array, w: Array, choice: Array) -> Array:
        return np.stack([_wide(each) @ _wide(x).T for each in w])[choice, :, np.arange(tokens)]

    return _Narrowed(
        suite="products",
        parameters={"work": f"experts{experts}", "sizes": f"{tokens}x{k}x{n}"},
        kernel=partial(expert_linear, tokens, experts, n, k),
        inputs=[(bf16, (tokens, k)), (bf16, (experts, n, k)), (i32, (tokens,))],
        expected=expected,
        focus=None,
        peak_mac_per_ns=peak_mac_per_ns(bf16),
        below=experts,
    )


def suite() -> list[Case]:
    return [
        einsum_case("products", "mk,kn->mn", m=384, k=384, n=384),
        einsum_case("products", "km,kn->mn", m=512, k=2048, n=512),
        einsum_case("products", "qhd,khd->hqk", h=8, q=256, d=64, k=256),
        einsum_case("products", "mjk,jkn->mn", m=256, j=8, k=64, n=768),
        conv_case("products", 8, 28, 128, 128, 3),
        conv_case("products", 1, 56, 128, 256, 3, stride=2),
        *(scaled_case(1, 4096, 4096, *each) for each in ((i4, 128), (f4e2m1, 32), (i8, 128), (f8e4m3, 128))),
        scaled_case(64, 4096, 4096, i4, 128),
        expert_case(2, 8, 1408, 2048),
        expert_case(64, 8, 1408, 2048),
    ]


def llama() -> list[Case]:
    """`x @ w.T` in bf16."""
    return [
        attrs.evolve(
            einsum_case("llama", "mk,nk->mn", m=tokens, k=k, n=n),
            parameters={"layer": layer, "tokens": tokens, "K": k, "N": n},
        )
        for tokens in LLAMA_TOKENS
        for layer, (n, k) in LLAMA_LAYERS.items()
    ]
