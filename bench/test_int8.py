"""INT8 contractions on 512 slices x 8 lanes, against onnxruntime's u8 x u8 `MatMulInteger`."""

import time

import numpy as np
import pytest

from bench.peers import matmul_integer
from rngd_jit import Device
from rngd_jit.machine import Executable, allocate
from rngd_kernels.cases import ContractionCase
from rngd_kernels.contraction import int8_contraction

pytestmark = pytest.mark.parametrize(
    "case",
    [
        ContractionCase(k=256, packet=64, reuse=1),
        ContractionCase(k=64, packet=64, reuse=1),
        ContractionCase(k=256, packet=64, reuse=4),
        ContractionCase(k=1024, packet=64, reuse=1, fetched_rows=256),
    ],
    ids=lambda case: f"{case.rows}x{case.k}-reuse{case.reuse}",
)


def contraction(case):
    """Without the empty vector pass of the card's kernel, for which the peer has no counterpart."""
    return int8_contraction(case.rows, case.k, packet=case.packet, reuse=case.reuse, sweeps=case.sweeps)


def in_hbm(array):
    data = allocate(array.nbytes)
    data[:] = array.reshape(-1).view(np.uint8)
    return data


def test_one_pass(case, race, threads):
    """The Tensor Unit's pass alone, from DM to DM."""
    kernel, (x, w) = contraction(case), case.arrays()
    program = kernel.trace()
    executable = Executable(program, fuse=False)
    arguments = {p.view.buffer: in_hbm(a) for p, a in zip(program.trace.parameters, (x, w), strict=True)}
    timed = [at for at, p in enumerate(executable.phases) if any(i.kind == "pass" for i in p.instructions)]
    assert timed

    def one_pass():
        seconds = {}
        executable.run(arguments, threads, on_phase=seconds.__setitem__)
        return sum(seconds[at] for at in timed)

    result = executable.run(arguments, threads).hbm[program.trace.results[0].buffer]
    assert case.is_correct(result.view(np.int32).reshape(*x.shape[:2], *w.shape[1:3]))
    race(one_pass, matmul_integer(x, w, threads), kernel.estimate().macs)


def test_whole_launch(case, race, threads):
    """Loads, the store to the TRF, the pass and the store, from arrays that are resident in HBM."""
    kernel, dev = contraction(case), Device(threads=threads)
    arguments = case.upload(dev)

    def launch():
        start = time.perf_counter()
        dev.launch(kernel, *arguments)
        return time.perf_counter() - start

    assert case.is_correct(dev.launch(kernel, *arguments).outputs[0].numpy())
    race(launch, matmul_integer(*case.arrays(), threads), kernel.estimate().macs)
