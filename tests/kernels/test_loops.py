"""A kernel of very many tiles rolls its loops, and gives the same bits."""

import numpy as np
import pytest

import rngd_kernels as library
from rngd_jit import f32, tools
from rngd_kernels import _loops, _tiling, matmul
from rngd_kernels.planning import space


def is_rolled(kernel):
    return any(step.kind == "for" for step in kernel.trace())


def tiled(*tiles):
    """In place of the search: so many tiles of columns, of rows and of each sum, in one slice."""

    def plans(problem):
        choice = space.Choice(None, (1, 1, 1, 1), (1, *tiles), ring=1, in_blocks=False)
        return [space.planned(next(space.all_roles(problem)), choice)]

    return plans


def check_alike(make, monkeypatch, inputs=(), together=2):
    unrolled = make()
    expected = tools.run(unrolled, inputs, seed=0)
    monkeypatch.setattr(_loops, "MOST_UNROLLED", 1)
    monkeypatch.setattr(_loops, "TOGETHER", together)
    rolled = make()
    assert is_rolled(rolled)
    assert not is_rolled(unrolled)
    assert rolled.estimate().macs == unrolled.estimate().macs
    found = tools.run(rolled, expected.inputs, check=True)
    assert found.outputs["result"].tobytes() == expected.outputs["result"].tobytes()


@pytest.mark.parametrize(
    "make",
    [
        lambda: library.copy(1399, 257),
        lambda: library.binary(1399, 257),
        lambda: library.softmax(50_021, 8),
        lambda: library.rms_norm(50_021, 8),
        lambda: library.layer_norm(50_021, 8),
        lambda: library.reduce(50_021, 8),
        lambda: library.reduce(3, 200_003, axis=0, dtype=f32),
        lambda: library.rope(270_000, 1, 16),
        lambda: library.embedding(5500, 50, 4),
        lambda: library.transpose(170_003, 5, dtype=f32),
        lambda: library.transpose(5, 170_003, dtype=f32),
    ],
)
def test_tiles_with_an_odd_one_and_a_ragged_one(make, monkeypatch):
    monkeypatch.setattr(_tiling, "TILE_BYTES", 256)
    check_alike(make, monkeypatch)


@pytest.mark.parametrize("together", [1, 2, 8])
def test_a_product_that_carries_sums_between_tiles(together, monkeypatch):
    monkeypatch.setattr(matmul, "plans", tiled(3, 5, 4))
    check_alike(lambda: library.gemm(19, 45, 256), monkeypatch, together=together)


def test_a_quantised_product(monkeypatch):
    monkeypatch.setattr(matmul, "plans", tiled(3, 5, 2))
    check_alike(lambda: library.quantised_linear(19, 45, 64), monkeypatch, {"scale": np.full(45, 0.001)})


def test_residues(monkeypatch):
    check_alike(lambda: library.modmul(1_100_000), monkeypatch, together=1)


@pytest.mark.parametrize(("batch", "n"), [(4100, 1024), (520, 4096)])
def test_transforms(batch, n, monkeypatch):
    tables = dict(zip(("matrices", "twiddles"), library.ntt_tables(n, 2013265921), strict=True))
    check_alike(lambda: library.ntt(batch, n), monkeypatch, tables, together=1)


@pytest.mark.parametrize(
    "make",
    [
        lambda: library.gemm(65_536, 65_536, 65_536),
        lambda: library.softmax(10**9, 8),
        lambda: library.embedding(10**9, 100, 4),
        lambda: library.transpose(100_000, 100_000),
    ],
)
def test_a_kernel_that_fills_hbm_is_a_short_program(make):
    assert len(make().trace()) < 2000
