"""Answers for the examples that move, fill or convert values."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
from ml_dtypes import bfloat16

from rngd_bench.conformance.answers import (
    Answer,
    Case,
    Source,
    Table,
    among,
    derived,
    only,
    tested,
    updated,
)
from rngd_jit.mapping import Padding, axes, m, pad
from rngd_jit.runtime import Device, Kernel
from rngd_jit.runtime.values import Array

TABLE_ROWS, READ_ROW, WRITTEN_ROW = 64, 3, 5


def _same(x: Array, *_: Array) -> Array:
    return x


def _every_code(rng: np.random.Generator, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Array:
    """All the bit patterns of a float of 4 or 8 bits."""
    return rng.integers(16 if dtype.name.startswith("float4") else 256, size=shape, dtype=np.uint8).view(
        dtype
    )


def _row(offsets: Array, table: Array) -> Array:
    """The rows that byte offsets name."""
    return np.asarray(offsets // table[0].nbytes)


def _reshaped(x: Array) -> Array:
    """A is (16, 4, 2, 2) and B is (16, 16, 16). The result has the same digits in another order."""
    return x.reshape(16, 4, 2, 2, 16, 16, 16).transpose(1, 2, 6, 5, 4, 3, 0)


def _overlapping_tiles(x: Array) -> Any:
    """Windows of 256 rows go from rows 0, 1 and 2 to rows 2, 1 and 0, in that order."""
    return only(x.shape, np.s_[:258], x[np.r_[2:258, 256, 255]])


def _columns(x: Array, source: list[int], target: list[int]) -> Any:
    """Copies some cells in every run of 96."""
    runs = x.reshape(-1, 96)
    return only(runs.shape, np.s_[:, target], runs[:, source]).reshape(x.shape)


def _table_around(row: Array) -> Array:
    """A table whose rows all differ, with `row` as its first."""
    return np.stack([np.roll(row, shift) for shift in range(TABLE_ROWS)])


def _tile_on_host(kernel: Kernel, inputs: Mapping[str, Array], threads: int | None) -> list[Any]:
    """Passes one row of each of two tables, and gives the whole of the second."""
    view, device = kernel.trace().trace.parameters[0].view, Device(kernel.chip, kernel.pe, threads)
    row, column = axes(Row=TABLE_ROWS, **{axis.name: axis.size for axis in view.element.axes})
    source, target = (device.upload(_table_around(x), view.dtype, m[row, column]) for x in inputs.values())
    device.launch(
        kernel,
        source.tile(READ_ROW, row, 1),
        target.tile(WRITTEN_ROW, row, 1, m[pad(1, TABLE_ROWS, Padding.Bottom), column]),
    )
    return [np.ma.masked_array(target.numpy())]


def _row_moved(source: Array, target: Array) -> Array:
    return updated(_table_around(target), WRITTEN_ROW, _table_around(source)[READ_ROW])


_FILLS = {"*zero": 0, "*neg_one": -1, "*300": 300, "*one_half": 1.5, "*_one": 1, "*alias_bf16": 3}

ANSWERS: Table = {
    "bias_partition_broadcast::*": derived(_same),
    "cluster_chip_shuffle_slice::chip_shuffle": tested(
        lambda x: np.roll(x.reshape(16, 4, -1), -1, axis=1).reshape(x.shape)
    ),
    "commit_view_tile::swap_halves": tested(lambda x: np.roll(x, x.shape[1] // 2, axis=1)),
    "dma::dup_two": derived(lambda a, b: (a, b)),
    "dma::dup_many": derived(lambda a, b: (a, b) * 4),
    "dma::mixed_*": derived(lambda a, b, c, *_: (c, a, b)),
    "dma::*": derived(_same),
    "fetch_assertions::*": derived(_same),
    "fetch_commit::*": tested(np.transpose),
    "fetch_table_lookup::*": derived(np.transpose, draws={"*": _every_code}),
    "host_tile_view::tile_move": Answer(Source.tested, (Case(_row_moved, observer=_tile_on_host),)),
    "memory_op::dm_relayout": derived(_same),
    "memory_op::commit_view_bottom_pad": derived(lambda x: only((len(x), 56), np.s_[:, :8], x)),
    **{f"memset::{end}": tested(lambda _, fill=fill: fill) for end, fill in _FILLS.items()},
    "param::*": tested(_same),
    "reshape::reshape": tested(_reshaped),
    "reshape::different_axes::*": tested(lambda x: _reshaped(x).reshape(4, 2, 256, 512)),
    "runtime_if_scalar::*": tested(_same),
    "scalar::*narrow_relu_f32": derived(lambda x: np.maximum(x.T, 0).astype(bfloat16)),
    "scalar::*narrow_f32": derived(lambda x: x.T.astype(bfloat16)),
    "scalar::f8*": derived(np.transpose, draws={"*": _every_code}),
    "scalar::*": derived(np.transpose),
    "scatter_gather::scatter_minimal": tested(lambda x, at, cache: updated(cache, _row(at, cache), x)),
    "scatter_gather::*_raw_index": derived(lambda table, at: table[at], draws={"index": among(*range(12))}),
    "scatter_gather::*_unscaled*": derived(lambda table, at: table[at]),
    "scatter_gather::gather_*": derived(lambda table, at: table[_row(at, table)]),
    "switch_assertions::inter_transpose::valid_degenerate": derived(lambda x, _: x[:, None]),
    "switch_assertions::*": derived(_same),
    "switch_engine::*_multi": derived(lambda x: x[:, None, None]),
    "switch_engine::*_moved_axis": derived(lambda x: x.swapaxes(1, 2)[:, None]),
    "switch_engine::*_transpose": derived(lambda x: x.swapaxes(0, 1)),
    "switch_engine::*_split_tile": derived(_same),
    "switch_engine::*": derived(lambda x: x[:, None]),
    "tile::tile_simple": tested(np.transpose),
    "tile::tile_window_commit": tested(lambda x: only(x.shape, np.s_[32:], x[:32])),
    "tile::tile_view_in_loop": derived(np.transpose),
    "tile::tile_with_larger_than_one_1": derived(_overlapping_tiles),
    "tile::tile_size_gt1_chunk_swap": derived(lambda x: x[np.r_[256:512, :256, 512:768]]),
    "tile::tile_inner_digit": derived(lambda x: _columns(x, [0, 1], [4, 5])),
    "tile::tile_inner_digit_single": derived(lambda x: _columns(x, [3], [7])),
    "tile::*": derived(_same),
    "transpose::transpose_simple": tested(lambda x: x.transpose(2, 0, 1)),
    "typelevel_const::*": derived(np.transpose),
    "unevaluated_const::*": derived(np.transpose),
    "view::simpl::*": tested(lambda x: np.roll(x, 2, axis=1)),
    "view::*": derived(_same),
}
