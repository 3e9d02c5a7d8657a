"""Every micro-kernel that this CPU can run gives the oracle's bits, and the others use their instructions."""

import re
from functools import partial
from typing import Annotated

import ml_dtypes
import numpy as np
import pytest
from llvmlite import binding, ir

from rngd_jit import Device, HbmTensor, LaneMode, axes, bf16, device, f8e4m3, f8e5m2, i4, i8, m
from rngd_jit.machine import cpu
from rngd_jit.machine.engines import microkernels, packing, tiles
from rngd_jit.machine.engines.microkernels import MICRO_KERNELS, Form
from rngd_jit.machine.engines.simd import Writer
from tests import oracle
from tests.machine.kernels import matmul, matmul_by_columns

BY_NAME = {kernel.name: kernel for kernel in MICRO_KERNELS}
FEATURES = cpu.target().features
if {"avx512vl", "avx512vnni"} <= FEATURES:  # the same instruction on 256 bits, in another encoding
    FEATURES |= {"avxvnni"}
RUNNABLE = [kernel.name for kernel in MICRO_KERNELS if FEATURES.issuperset(kernel.needs)]
# Floats use only the vector's size and the fused multiply-add.
FOR_FLOATS = list({(BY_NAME[name].cells, BY_NAME[name].fuses): name for name in RUNNABLE[::-1]}.values())
EXTREMES = sorted({RUNNABLE[0], RUNNABLE[-1]})


@pytest.fixture(autouse=True)
def forced(request, monkeypatch):
    if name := getattr(request.node, "callspec", None) and request.node.callspec.params.get("name"):
        monkeypatch.setattr(microkernels, "chosen", lambda: BY_NAME[name])


def same_bits(found, wanted):
    """Every NaN is the positive quiet one."""
    if wanted.dtype == np.float32:
        wanted = np.where(np.isnan(wanted), np.float32(np.nan), wanted)
    np.testing.assert_array_equal(found.view(np.uint32), wanted.view(np.uint32))


def expected(x, w, tree):
    """x[S, M, K] against w[S, N, K]."""
    if x.dtype == np.int8:
        return oracle.contract("smk,snk->smn", x, w)
    if x.dtype == ml_dtypes.bfloat16:  # subnormals flush
        x, w = (np.where(np.abs(each) < 2.0**-126, each.dtype.type(0), each) for each in (x, w))
    with np.errstate(all="ignore"):
        return oracle.contract_floats(x, w, tree)


def check_by_packets(dtype, x, w, **options):
    slices, rows, depth = x.shape
    sets = w.shape[1] // 8
    y = matmul(rows, depth, reuse=sets, dtype=dtype, slices=slices, **options)(
        x, w.reshape(slices, sets, 8, depth).swapaxes(1, 2)
    )
    same_bits(y.reshape(slices, rows, -1), expected(x, w, dtype.elements(64)))


def check_by_columns(dtype, x, w, ring=1, threads=1):
    """Each `ring` of slices shares its `x`, and sums the depth in the order in which the ring passes it."""
    kernel = matmul_by_columns(x.shape[1], x.shape[2], w.shape[1], dtype, len(x), ring)
    y = Device(pe=1, threads=threads).launch(kernel, x.swapaxes(1, 2), w).outputs[0].numpy()
    order = np.arange(x.shape[2]).reshape(ring, -1).T.ravel()
    same_bits(y.swapaxes(1, 2), expected(x.repeat(ring, 0)[..., order], w[..., order], 1))


def drawn(dtype, *shape, seed=0):
    if not dtype.is_float:
        return oracle.integers(np.int8, *shape, seed=seed) >> 8 - dtype.bits
    rng = np.random.default_rng(seed)
    return (rng.normal(size=shape) * 4.0 ** rng.integers(-3, 3, shape)).astype(dtype.numpy)


def check_every_shape(dtype):
    """Between them they take each shape of tile, with ragged edges and several blocks of the depth."""
    for rows, sets, depth in ((9, 1, 2176), (7, 2, 128), (11, 7, 320), (1, 4, 64)):
        check_by_packets(dtype, drawn(dtype, 2, rows, depth), drawn(dtype, 2, 8 * sets, depth, seed=1))
    for columns, rows, depth, ring in ((128, 1, 64, 1), (64, 16, 1152, 2), (13, 8, 70, 1), (64, 4, 64, 1)):
        x, w = drawn(dtype, 2, columns, depth), drawn(dtype, 2 * ring, rows, depth, seed=1)
        check_by_columns(dtype, x, w, ring)


@pytest.mark.parametrize(
    ("name", "dtype"),
    [
        *((name, i8) for name in RUNNABLE),
        *((name, bf16) for name in FOR_FLOATS),
        (RUNNABLE[0], i4),
    ],
    ids=str,
)
def test_each_gives_the_oracles_bits(name, dtype):
    check_every_shape(dtype)


@pytest.mark.parametrize("dtype", [i4, i8, bf16], ids=str)
@pytest.mark.parametrize(("rows", "lanes", "depth"), [(8, 1, 128), (45, 1, 1152), (19, 2, 77)])
def test_against_few_lanes_the_rows_fill_the_vector(dtype, rows, lanes, depth):
    x, w = drawn(dtype, 3, rows, depth), drawn(dtype, 3, lanes, depth, seed=1)
    y = matmul(rows, depth, lanes, dtype=dtype)(x, w[:, :, None])
    same_bits(y[:, :, 0], expected(x, w, dtype.elements(64)))


@pytest.mark.parametrize("name", RUNNABLE)
def test_each_widens_i4(name):
    check_by_packets(i4, drawn(i4, 2, 3, 192), drawn(i4, 2, 8, 192, seed=1))


@pytest.mark.parametrize("name", RUNNABLE)
def test_no_extreme_bytes_saturate(name):
    x, w = np.tile(np.int8([[-128], [127]]), (2, 4, 256)), np.tile(np.int8([[-128], [127]]), (2, 4, 256))
    check_by_packets(i8, x, w)
    check_by_columns(i8, x, w)


@pytest.mark.parametrize("name", EXTREMES)
@pytest.mark.parametrize("dtype", [f8e4m3, f8e5m2], ids=str)
def test_every_f8_is_widened_exactly(name, dtype):
    codes = np.zeros((2, 256, 2), np.uint8)
    codes[0, :, 0], codes[1, :, 1] = np.arange(256), np.arange(256)
    check_by_columns(dtype, codes.view(dtype.numpy), np.ones((2, 1, 2), dtype.numpy))


@pytest.mark.parametrize("name", FOR_FLOATS)
def test_products_that_underflow_or_overflow_are_rounded_before_they_are_added(name):
    """A fused multiply-add would not do that. Each slice has its own powers of two."""
    scales = [(0, 0), (-70, -70), (-100, -40), (-128, 10), (0, 0), (63, 63), (-20, -116), (2, 124)]
    x, w = (
        (np.random.default_rng(n).normal(size=(8, 16, 64)) * 2.0 ** powers[:, None, None]).astype(bf16.numpy)
        for n, powers in enumerate(np.transpose(scales))
    )
    check_by_packets(bf16, x, w)
    check_by_columns(bf16, x, w)


@pytest.mark.parametrize(("name", "theirs"), [(RUNNABLE[0], 0), (RUNNABLE[0], -128), (RUNNABLE[-1], -128)])
def test_zero_points_need_nine_bits(name, theirs):
    S, M, N, K = axes(S=64, M=5, N=8, K=96)

    @device(chip=1, pe=1)
    def kernel(ctx, x: Annotated[HbmTensor, i8, m[S, M, K]], w: Annotated[HbmTensor, i8, m[S, N, K]]):
        weights = ctx.sub.begin(w.to_dm(ctx.tdma, m[1], S, m[N, K])).fetch(N, K)
        w_trf = (weights.fetch_zero_point_sub(theirs) if theirs else weights).collect().to_trf(N)
        rows = ctx.main.begin(x.to_dm(ctx.tdma, m[1], S, m[M, K])).fetch(M, K).fetch_zero_point_sub(127)
        sums = rows.collect().contract_outer(w_trf).contract_packet(m[1]).contract_time(M)
        return sums.contract_lane(LaneMode.Interleaved).commit_trim().commit().to_hbm(ctx.tdma, m[S, M, N])

    x, w = drawn(i8, 64, 5, 96), drawn(i8, 64, 8, 96, seed=1)
    same_bits(
        kernel(x, w), oracle.contract("smk,snk->smn", x.astype(np.int32) - 127, w.astype(np.int32) - theirs)
    )


def assembly(triple, name, write, arguments):
    """Of one routine, for a CPU that need not be this one."""
    module = ir.Module()
    function = ir.Function(module, ir.FunctionType(ir.IntType(64), [ir.IntType(64)] * arguments), "routine")
    builder = ir.IRBuilder(function.append_basic_block())
    builder.ret(write(Writer(builder), *function.args))
    binding.initialize_all_targets()
    binding.initialize_all_asmprinters()
    try:
        machine = binding.Target.from_triple(triple).create_target_machine(name)
    except RuntimeError:
        pytest.skip(f"this llvmlite cannot compile for {triple}")
    return machine.emit_assembly(binding.parse_assembly(str(module)))


X86, ARM = "x86_64-unknown-linux-gnu", "aarch64-unknown-linux-gnu"


@pytest.mark.parametrize(
    ("triple", "processor", "features", "chosen", "instruction"),
    [
        (X86, "znver4", "avx2 fma avx512bw avx512vnni", "avx512_vnni", r"vpdpbusd\s+%zmm"),
        (X86, "skylake-avx512", "avx2 fma avx512bw", "avx512", r"vpmaddwd\s+%zmm"),
        (X86, "alderlake", "avx2 fma avxvnni", "avx_vnni", r"\{vex\}\s+vpdpbusd\s+%ymm"),
        (X86, "haswell", "avx2 fma", "avx2", r"vpmaddwd\s+%ymm"),
        (X86, "x86-64", "sse2", "portable", r"\spmaddwd\s"),
        (ARM, "neoverse-n1", "neon dotprod", "arm_dot", r"sdot\s+v\d+\.4s"),
        (ARM, "cortex-a72", "neon", "portable", r"smull|smlal"),
    ],
)
def test_each_cpu_gets_its_instruction(triple, processor, features, chosen, instruction):
    kernel = microkernels.best_for(frozenset(features.split()))
    assert kernel.name == chosen
    form = Form.of(kernel, i8, i8, 1, across=False)
    text = assembly(triple, processor, partial(tiles.multiply, form), len(tiles.Arguments._fields))
    assert re.search(instruction, text) and "pmulld" not in text


def test_arm_packs_and_fuses_floats():
    form = Form.of(BY_NAME["arm_dot"], bf16, bf16, 4, across=False)
    build = partial(assembly, ARM, "neoverse-n1")
    assert "fmla" in build(partial(tiles.multiply, form), len(tiles.Arguments._fields))
    assert "trn1" in build(partial(packing.pack_lanes, form, bf16), len(packing.Arguments._fields))


@pytest.mark.parametrize(("dtype", "threads"), [(i8, 1), (bf16, 2)], ids=str)
def test_a_ring_packs_its_rows_once_and_no_other_ring_or_launch_sees_them(dtype, threads):
    """Together the rings' rows overflow what a thread keeps."""
    for seed in (0, 2):
        x, w = drawn(dtype, 16, 128, 512, seed=seed), drawn(dtype, 32, 1, 512, seed=1)
        check_by_columns(dtype, x, w, ring=2, threads=threads)
