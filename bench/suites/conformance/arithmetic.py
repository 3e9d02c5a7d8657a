"""Answers for the vector engine and the small contractions. NumPy's int32 wraps, as the card's does."""

from __future__ import annotations

from functools import reduce
from typing import Any

import attrs
import numpy as np
from ml_dtypes import bfloat16

from rngd_bench.conformance.answers import (
    VALUE,
    Answer,
    Case,
    Source,
    Table,
    Tolerance,
    derived,
    tested,
)
from rngd_jit.runtime.values import Array

_I32 = np.iinfo(np.int32)
_CORNERS = (0.0, -0.0, 1.0, -1.0, -0.5, 2.5, 3.25, -80.0, 120.0, 2.0**-126, -(2.0**-126))
_SUM = Tolerance(of_rms=1e-6)
_ONE_ULP = Tolerance(relative=2.0**-23)


def _corners(rng: np.random.Generator, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Array:
    """What the whole range seldom gives: zeros of both signs, and integers too small to clip or overflow."""
    if dtype.kind == "f":
        return rng.choice(_CORNERS, shape)
    return np.asarray(rng.integers(-16, 17, shape) * rng.choice([1, 127], shape))


def _with_corners(answer: Answer) -> Answer:
    corners = attrs.evolve(answer.cases[0], label="small and corner values", draws={"*": _corners})
    return attrs.evolve(answer, cases=(*answer.cases, corners))


def _f32(x: Array) -> Array:
    return x.astype(np.float32)


def _f64(x: Array) -> Array:
    return x.astype(np.float64)


def _fma(x: Array, factor: Array | float, term: Array | float) -> Array:
    return _f32(_f64(x) * factor + term)


def _exp(x: Array) -> Array:
    return _f32(np.exp(_f64(_f32(x))))


def _raised(x: Array, exponent: int) -> Array:
    """Adds to the exponent's field, which makes a zero into a normal number."""
    return np.asarray(x.view(np.int32) + (exponent << 23)).view(np.float32)


def _saturating(a: Array, b: Array) -> Array:
    return np.asarray(np.clip(a.astype(np.int64) + b, _I32.min, _I32.max), np.int32)


def _in_order(rows: Array) -> Array:
    return reduce(_saturating, rows)


def _by_tree(rows: Array) -> Array:
    """Each four rows as two pairs, and then those sums in order."""
    pairs = _saturating(rows[::2], rows[1::2])
    return _in_order(_saturating(pairs[::2], pairs[1::2]))


def _scaled_and_clipped(x: Array) -> Array:
    # What is not clipped away is positive, so a tie goes up.
    return np.asarray(np.clip(np.floor(_f64(_f32(x + 100) * 2.5) + 0.5), 0, 1000))


def _branched(x: Array, scale: Array) -> Array:
    # A negative value is zeroed, and so comes to 10.
    return np.where(x < 0, 10, np.maximum(np.where(x == 0, x, _fma(x, -2, 10)), scale[:, None]))


def _marked(x: Array) -> Array:
    return np.select([x == 0, x == 5, x < 10, x > 1000], [x | 0x100, x, x | 0x200, x | 0x400], x)


def _product(x: Array, weights: Array, *_: Array) -> Array:
    """Over the last axis of each, with the weights' first axis last."""
    return np.asarray(np.einsum("ak,r...k->a...r", _f64(x), _f64(weights)))


_SPLIT_SUM = Answer(
    Source.tested,
    (Case(_in_order), Case(_by_tree, "random inputs, against the book's tree")),
    note="The test adds in index order, as the vendor's CPU backend does. Its book gives the hardware a "
    "tree in each packet, which we follow. The two differ when a sum saturates partway.",
)

_VECTOR: Table = {
    "elementwise_branched": derived(_branched, VALUE),
    "branch_bit_order": derived(_marked),
    "elementwise_fxp_const": tested(lambda x: x + 100),
    "elementwise_full_pipeline": tested(_scaled_and_clipped),
    "elementwise_neg_offset_f32": derived(lambda x: x - 100),
    "elementwise_reinterpret_abs_f32": tested(np.abs),
    "elementwise_reinterpret_chain_f32": tested(lambda x: np.minimum(_raised(np.abs(x), 1), 100)),
    "elementwise_stash_?32": tested(lambda x: np.maximum(2 * x, x)),
    "stash_fxp_fxp": tested(lambda x: np.maximum(2 * x, x)),
    "stash_after_reinterpret_f32": tested(lambda x: 2 * np.abs(x)),
    "stash_after_widen_f32": tested(lambda x: 2 * np.maximum(2 * x, 0), VALUE),
    "elementwise_fp_unary": derived(_exp, _ONE_ULP),
    "elementwise_fp_binary_with_mode": derived(lambda x: 2 - x),
    "elementwise_fp_ternary_with_mode": derived(lambda x: 2 + x),
    "elementwise_logic_with_mode": derived(lambda _: 0),
    "elementwise_fxp_with_mode": derived(lambda x: 7 - x),
    "elementwise_fp_div_with_mode": derived(lambda x: 2 / x),
    "elementwise_clip_with_mode": derived(lambda _: 6),
    "elementwise_logic": tested(lambda x: x & 0xFF | 0x100),
    "elementwise_vrf": tested(np.add),
    "elementwise_multi_vrf": tested(lambda x, a, b: (x + a) * b + a),
    "elementwise_ternary": tested(lambda x: _fma(x, 2, 3)),
    "elementwise_ternary_stash": tested(lambda x: _fma(x, x, 1)),
    "intra_slice_reduce_add_fxp_sat": tested(lambda x: _in_order(x.T)),
    "intra_slice_reduce_add_f32": tested(lambda x: reduce(np.add, x.T), VALUE),
    "intra_slice_reduce_max_?32": tested(lambda x: x.max(axis=1), VALUE),
    "intra_slice_reduce_min_?32": tested(lambda x: x.min(axis=1), VALUE),
    "intra_slice_reduce_split_time_packet": _SPLIT_SUM,
    "inter_slice_reduce_add_sat_i32": tested(_in_order),
    "inter_slice_reduce_max_i32": tested(lambda x: x.max(axis=0)),
    "inter_slice_reduce_add_f32": tested(lambda x: reduce(np.add, x), VALUE),
    "inter_slice_reduce_promote_f32": derived(lambda x: _f64(x).sum(axis=1), _SUM),
    "vru_then_vau_i32": tested(lambda x: _in_order(x) + 100),
    "group_pair_add": tested(np.add),
    "group_pair_reinterpret_scale_f32": tested(lambda a, b: _raised(a, 1) + _raised(b, 2)),
    "group_pair_logic_abs_add_f32": tested(lambda a, b: np.abs(a) + np.abs(b)),
    "group_pair_preprocess_both": tested(lambda a, b: 2 * a + 3 * b),
    "group_pair_preprocess_g0": tested(lambda a, b: 10 * a + b),
    "group_pair_preprocess_g1": tested(lambda a, b: a + 10 * b),
    "group_pair_post_zip": derived(lambda a, b: np.maximum(a + b, 0)),
    "group_pair_chain": tested(lambda a, b: 2 * (a + 10) + 3 * (b + 20)),
    "group_pair_fxp": tested(np.multiply),
    "group_pair_logic": tested(np.bitwise_xor),
    "group_pair_fp": tested(lambda a, b: _f32(a) * _f32(b)),
    "group_pair_fp_multi_packet": derived(lambda a, b: _f32(a) * _f32(b)),
    "group_pair_fp_zip_with_mode": derived(lambda a, b: b - a),
    "group_pair_unary": tested(lambda a, b: np.sqrt(_f32(a)) + np.sqrt(_f32(b))),
    "group_pair_unary_selective": tested(lambda a, b: _exp(a) + _f32(b)),
    "group_pair_ternary": tested(lambda a, b: _fma(a, 2, 1) * _fma(b, 3, 2)),
    "group_pair_ternary_selective": tested(lambda a, b: _fma(a, 2, 1) / b),
}

ANSWERS: Table = {
    **{f"vector_engine::*::ve_{name}": _with_corners(answer) for name, answer in _VECTOR.items()},
    "binary_add::*": tested(lambda a, b: a.astype(np.int32) + b),
    "pe_count::*_add": tested(lambda x: x + 1),
    "runtime_if::*_two_outputs": tested(lambda x: (x + 1, x + 2)),
    "vrf_add_segmented::*": derived(np.add),
    "contract_element_types::i8_contract": tested(_product),
    "contract_element_types::zero_point_sub_contract": derived(lambda x, w: _product(_f64(x) - 3, w)),
    "contract_element_types::*": derived(_product, _SUM),
    "contract_outer_assertions::*::valid_tiling_not_in_trf": derived(lambda *a: _product(*a)[:, None]),
    "contract_outer_assertions::*::valid_transposed_tiling": derived(lambda *a: _product(*a).swapaxes(1, 2)),
    "contract_outer_assertions::*": derived(_product),
    "stotrf_table_lookup::*": derived(
        lambda x, w, scale: (_f32(_product(x, w)) * _f32(scale)).astype(bfloat16), VALUE
    ),
}
