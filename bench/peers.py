"""The fastest exact INT8 matrix product that we know of on a CPU, set up to do its best."""

from collections.abc import Callable

import numpy as np
import onnxruntime
from numpy.typing import NDArray
from onnx import TensorProto, helper


def contraction_by_slice(x: NDArray[np.int8], w: NDArray[np.int8], threads: int) -> Callable[[], None]:
    """Each slice's rows against its own weights."""
    return matmul_integer(x, w.reshape(len(w), -1, w.shape[-1]).swapaxes(1, 2), threads)


def matmul_integer(x: NDArray[np.int8], w: NDArray[np.int8], threads: int) -> Callable[[], None]:
    """onnxruntime's `MatMulInteger` for `x @ w`, into an output that it reuses.

    The bytes are taken as u8 x u8: s8 x s8 is slower, and u8 x s8 saturates on CPUs without VNNI.
    """
    a, b = (np.ascontiguousarray(array).view(np.uint8) for array in (x, w))
    y = np.empty((*a.shape[:-1], b.shape[-1]), np.int32)
    graph = helper.make_graph(
        [helper.make_node("MatMulInteger", ["a", "b"], ["y"])],
        "peer",
        [
            helper.make_tensor_value_info("a", TensorProto.UINT8, a.shape),
            helper.make_tensor_value_info("b", TensorProto.UINT8, b.shape),
        ],
        [helper.make_tensor_value_info("y", TensorProto.INT32, y.shape)],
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

    run()
    np.testing.assert_array_equal(y[..., -1:, :], a[..., -1:, :].astype(np.int32) @ b.astype(np.int32))
    return run
