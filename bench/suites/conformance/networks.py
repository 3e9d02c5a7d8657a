"""Answers for the MNIST and transformer examples, in f32 with none of the kernels' rounding to bf16."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from rngd_bench.conformance.answers import (
    Answer,
    Case,
    Draw,
    Formula,
    Source,
    Table,
    Tolerance,
    among,
    derived,
    only,
    tested,
    uniform,
    updated,
)
from rngd_bench.conformance.comparing import observe
from rngd_jit.dtypes import bf16, i32
from rngd_jit.runtime import Kernel
from rngd_jit.runtime.values import Array
from rngd_jit.tools import tensor_files

MNIST_FILE = "data/mnist/mnist.safetensors"
_DIGITS = 10
_EPSILON = 6.25e-8
_BF16_CHAIN = Tolerance(relative=0.01, of_rms=0.02)
"""Several roundings to bf16, of up to 0.4% each."""


def _in_f32(formula: Formula) -> Formula:
    return lambda *arrays: formula(*(x if x.dtype.kind == "i" else x.astype(np.float32) for x in arrays))


def _normalized(x: Array, weight: Array) -> Array:
    return np.asarray(x * weight / np.sqrt(np.mean(x * x, axis=-1, keepdims=True) + _EPSILON))


def _projection(*arguments: Array) -> tuple[Array, Array, Array]:
    x, wq, wk, wv, x_gain, q_gain, k_gain, offset, cos, sin, keys, values, queries = arguments

    def rotated(heads: Array) -> Array:
        # The sines come with their signs.
        return np.asarray(heads * cos + np.roll(heads, heads.shape[-1] // 2, axis=-1) * sin)

    x, token = _normalized(x, x_gain), offset // (2 * keys[0].size)
    return (
        updated(keys, token, rotated(_normalized((wk @ x).reshape(keys[0].shape), k_gain))),
        updated(values, token, (wv @ x).reshape(values[0].shape)),
        rotated(_normalized((wq @ x).reshape(queries.shape), q_gain)),
    )


def _attention(*arguments: Array) -> tuple[Array, Array, Array]:
    """Folds a block of tokens into a running maximum, sum of weights and weighted sum of values."""
    q, k, v, mask, peak, total, mixed = arguments
    scores = np.einsum("ngd,tnd->ngt", q, k) / np.sqrt(q.shape[-1])
    new_peak = np.maximum(peak, scores.max(axis=-1))
    weights, decay = np.exp(scores - new_peak[..., None]) * mask, np.exp(peak - new_peak)
    mixed = mixed * decay[..., None] + np.einsum("ngt,tnd->ngd", weights, v)
    return new_peak, total * decay + weights.sum(axis=-1), mixed


def _first_attention(*arguments: Array) -> tuple[Array, Array, Array]:
    *block, peak, total, mixed = arguments
    return _attention(*block, np.full_like(peak, -np.inf), total, mixed)


def _decoder(*arguments: Array) -> Array:
    mixed, total, x, wo, gain, up, gate, down = arguments
    x = x + wo @ (mixed / total[..., None]).ravel()
    inner = _normalized(x, gain)
    opening = gate @ inner
    return np.asarray(x + down @ (opening / (1 + np.exp(-opening)) * (up @ inner)))


def _logits(x: Array, gain: Array, head: Array, out: Array) -> Any:
    return only(out.shape, np.s_[: len(head)], head @ _normalized(x, gain))


def _perceptron(x: Array, w1: Array, b1: Array, w2: Array, b2: Array) -> Array:
    return np.asarray(w2 @ np.maximum(w1 @ x + b1, 0) + b2)


def _predict(kernel: Kernel, inputs: Mapping[str, Array], threads: int | None) -> list[Any]:
    logits = observe(kernel, inputs, threads)[0][:_DIGITS]
    return [np.ma.masked_array(logits.data.argmax(), mask=np.ma.is_masked(logits))]


def _classified(file: Path, image: int) -> Case:
    """One of the images that come with the trained weights must get its label."""

    def stored(key: str) -> Draw:
        return lambda *_: tensor_files.read(file, key, bf16)

    keys = {
        "input": f"hw.image_{image}",
        "fc1_weight": "hw.fc1.weight",
        "fc1_bias": "fc1.bias",
        "fc2_weight": "hw.fc2.weight",
        "fc2_bias": "hw.fc2.bias",
    }
    draws = {name: stored(key) for name, key in keys.items()}
    label = f"label_{image}"
    return Case(
        lambda *_: tensor_files.read(file, label, i32).item(), f"image {image}", draws, observer=_predict
    )


# Scaled so that every term of a sum counts, and the running maximum is passed in some heads but not all.
_DRAWS: dict[str, Draw] = {
    "*rms_weight": uniform(-1, 1),
    "*_weight": uniform(-0.08, 0.08),
    "mask": among(0, 1, 1, 1),
    "max_hbm": uniform(0.5, 1.5),
    "sum_hbm": uniform(0.5, 2),
    "[qkv]": uniform(-1, 1),
}


def answers(crate: Path) -> Table:
    """MNIST's test reads its weights, images and labels from the crate."""
    images = (_classified(crate / MNIST_FILE, image) for image in range(10))
    logits = Case(_in_f32(_perceptron), draws=_DRAWS, tolerance=_BF16_CHAIN)
    layers: dict[str, Formula] = {
        "projection": _projection,
        "attention_forward_first": _first_attention,
        "attention_forward": _attention,
        "decoder": _decoder,
        "final_layer": _logits,
    }
    return {
        "mnist::forward": Answer(Source.tested, (*images, logits)),
        "transformer::ops::embedding": derived(lambda x, _: x),
        **{f"transformer::ops::{n}": tested(_in_f32(f), _BF16_CHAIN, _DRAWS) for n, f in layers.items()},
    }
