"""The fastest exact INT8 matrix product that we can find on this CPU, set up to do its best."""

from collections.abc import Callable, Iterator
from importlib.util import find_spec
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import onnxruntime
from numpy.typing import NDArray
from onnx import helper

from bench.measuring import BLAS_PAUSE_SECONDS, clock, interleaved

Array = NDArray[Any]


class Peer(NamedTuple):
    """A library's `y = a @ b` on arrays of its own. It is given both operands at each call, as we are."""

    name: str
    run: Callable[[], None]
    a: Array
    b: Array
    y: Array
    pause: float = 0.0
    """How long its threads may spin afterwards."""

    @property
    def clock(self) -> Callable[[], float]:
        return clock(self.run, self.pause)


def contraction_by_slice(x: NDArray[np.int8], w: NDArray[np.int8], threads: int) -> Peer:
    """Each slice's rows against its own weights."""
    return fastest(x, w.reshape(len(w), -1, w.shape[-1]).swapaxes(1, 2), threads)


def fastest(x: NDArray[np.int8], w: NDArray[np.int8], threads: int) -> Peer:
    """Of the forms of `x @ w` that are exact here. An unsigned form takes the same bytes as unsigned."""
    peers = [peer for peer in _forms(x, w, threads) if _is_exact(peer)]
    seconds = interleaved(*(peer.clock for peer in peers), rounds=5)
    return peers[seconds.index(min(seconds))]


def _forms(x: Array, w: Array, threads: int) -> Iterator[Peer]:
    def arrays(left: type, right: type) -> tuple[Array, Array, Array]:
        return x.copy().view(left), w.copy().view(right), np.empty((*x.shape[:-1], w.shape[-1]), np.int32)

    for types in ((np.uint8, np.uint8), (np.uint8, np.int8), (np.int8, np.int8)):
        yield _matmul_integer(*arrays(*types), threads)
    if find_spec("torch"):
        yield _int_mm(*arrays(np.int8, np.int8), threads)


def _is_exact(peer: Peer) -> bool:
    """On the extremes of both types, at which sums in 16 bits saturate, and then on its own operands."""
    a, b, y = peer.a, peer.b, peer.y
    given, exact = (a.copy(), b.copy()), True
    for left, right in product(*((np.iinfo(each.dtype).min, np.iinfo(each.dtype).max) for each in (a, b))):
        a[...], b[...] = left, right
        peer.run()
        exact &= bool((y == left * right * a.shape[-1]).all())
    a[...], b[...] = given
    peer.run()
    return exact and np.array_equal(y[..., -1:, :], a[..., -1:, :].astype(np.int32) @ b.astype(np.int32))


def _matmul_integer(a: Array, b: Array, y: Array, threads: int) -> Peer:
    *inputs, output = (
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), array.shape)
        for name, array in zip("aby", (a, b, y), strict=True)
    )
    graph = helper.make_graph(
        [helper.make_node("MatMulInteger", ["a", "b"], ["y"])], "peer", inputs, [output]
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=8)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    # Its idle threads would otherwise take the cores from whatever is timed next.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    session = onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
    binding = session.io_binding()
    a_value, b_value, y_value = map(onnxruntime.OrtValue.ortvalue_from_numpy, (a, b, y))

    def run() -> None:
        binding.bind_ortvalue_input("a", a_value)
        binding.bind_ortvalue_input("b", b_value)
        binding.bind_ortvalue_output("y", y_value)
        session.run_with_iobinding(binding)

    left, right = ("s8" if array.dtype == np.int8 else "u8" for array in (a, b))
    return Peer(f"onnxruntime {left} x {right}", run, a, b, y)


def _int_mm(a: Array, b: Array, y: Array, threads: int) -> Peer:
    import torch

    torch.set_num_threads(threads)
    # It takes no batch, so each matrix is a call.
    stacks = (torch.from_numpy(array.reshape(-1, *array.shape[-2:])) for array in (a, b, y))
    products = list(zip(*stacks, strict=True))

    def run() -> None:
        for left, right, out in products:
            torch._int_mm(left, right, out=out)

    return Peer("torch._int_mm", run, a, b, y, BLAS_PAUSE_SECONDS)
