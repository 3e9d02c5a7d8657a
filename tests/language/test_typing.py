"""A correct kernel passes mypy, and a step out of order does not."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

KERNEL = """\
from typing import Annotated

import numpy as np

from rngd_jit import *

S, A, W = axes(S=np.int64(64), A=4, W=8)


def configuration(ring: int) -> SwitchConfig:
    config = SwitchConfig.Broadcast01(slice1=2, slice0=2, time0=1)
    if ring > 4:
        config = SwitchConfig.CustomBroadcast(ring_size=ring)
    return config if ring > 1 else SwitchConfig.Forwarding


@device(chip=1, pe=1)
def kernel(ctx: Context, x: Annotated[HbmTensor, i32, m[S, A, W]], n: Annotated[HbmScalar, i32]) -> None:
    count, two = n.to_spm(ctx.tdma), np.int64(2)
    held = x.to_dm(ctx.tdma, 1, S, m[pad(A, two * 2) / two, A % two, W])
    held.memset(np.int32(3), ctx.sub)
    for i in ctx.range(two):
        with ctx.when((i == 1) | ~(i < count)):
            stream = ctx.main.begin(held.tile(i * two, A, two)).fetch(resize(A, two), W)
            flits = stream.switch(configuration(1)).collect()
            tag = TagMode.Comparison([Cmp.Less(np.int32(0)), Cmp.True_, Cmp.True_, Cmp.False_])
            (
                flits.vector_init()
                .vector_intra_slice_tag(tag)
                .vector_fxp_to_fp(np.int64(31))
                .vector_narrow_split()
                .vector_fp_binary(FpBinaryOp.MulF(FpMulAlu.Mul0), np.float32(2))
                .vector_fp_ternary(FpTernaryOp.FmaF, Branched.imm(TagGuard.all(), (np.float32(1), 2)))
                .vector_widen_concat()
                .vector_final()
                .to_vrf()
            )
"""
WRONG = [
    "            flits.commit()\n",
    "            SwitchConfig.Broadcast1(slice1=2, time0=1)\n",
    "            held.tile(0, A, i)\n",
]


def test_mypy_refuses_only_the_mistakes(tmp_path):
    pytest.importorskip("mypy")
    exec(compile(KERNEL + "\nkernel.trace()", "kernel.py", "exec"), {"__name__": "kernel"})
    (tmp_path / "kernel.py").write_text(KERNEL + "".join(WRONG))
    # A checker that is installed apart from the package does not find attrs.
    (tmp_path / "mypy.ini").write_text(
        "[mypy]\nstrict = True\n[mypy-attr.*,attrs.*]\nfollow_imports = skip\n"
    )
    report = subprocess.run(
        [sys.executable, "-m", "mypy", "--follow-imports=silent", "kernel.py"],
        cwd=tmp_path,
        env=os.environ | {"MYPYPATH": str(Path(__file__).parents[2])},
        capture_output=True,
        text=True,
    ).stdout
    lines = {int(line.split(":")[1]) for line in report.splitlines() if ": error:" in line}
    assert lines == {KERNEL.count("\n") + 1 + at for at in range(len(WRONG))}, report
