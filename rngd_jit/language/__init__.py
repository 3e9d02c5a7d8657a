"""What a kernel's author calls. Each step checks the hardware's rules and adds to the kernel's trace."""

from rngd_jit.isa.stages import LaneMode
from rngd_jit.isa.vector import BinaryArgMode, FxpBinaryOp
from rngd_jit.language.context import Context
from rngd_jit.language.tensors import DmTensor, HbmTensor, TrfTensor, VrfTensor
from rngd_jit.language.vector.entry import TagMode

__all__ = [
    "BinaryArgMode",
    "Context",
    "DmTensor",
    "FxpBinaryOp",
    "HbmTensor",
    "LaneMode",
    "TagMode",
    "TrfTensor",
    "VrfTensor",
]
