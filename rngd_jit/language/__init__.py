"""What a kernel's author calls. Each step checks the hardware's rules and adds to the source program."""

from rngd_jit.isa.stages import LaneMode
from rngd_jit.isa.switch_config import SwitchConfig
from rngd_jit.isa.vector import (
    BinaryArgMode,
    ClipBinaryOpF32,
    ClipBinaryOpI32,
    FpBinaryOp,
    FpMulAlu,
    FpTernaryOp,
    FpUnaryOp,
    FxpBinaryOp,
    InterSliceReduceOpF32,
    InterSliceReduceOpI32,
    IntraSliceReduceOpF32,
    IntraSliceReduceOpI32,
    LogicBinaryOpF32,
    LogicBinaryOpI32,
    TernaryArgMode,
)
from rngd_jit.language.collect import CollectTensor
from rngd_jit.language.context import Context
from rngd_jit.language.contraction import ContractTensor
from rngd_jit.language.hbm_scalar import HbmScalar
from rngd_jit.language.registers import TrfTensor, VrfTensor
from rngd_jit.language.tensors import DmTensor, HbmTensor, SpmTensor
from rngd_jit.language.vector.branch import BitReq, Branched, Cmp, GroupId, Stash, TagGuard, TagMode
from rngd_jit.language.vector.chain import VectorBranchTensor, VectorFpTensor, VectorFxpTensor
from rngd_jit.language.vector.final import VectorFinalTensor

__all__ = [
    "BinaryArgMode",
    "BitReq",
    "Branched",
    "ClipBinaryOpF32",
    "ClipBinaryOpI32",
    "Cmp",
    "CollectTensor",
    "Context",
    "ContractTensor",
    "DmTensor",
    "FpBinaryOp",
    "FpMulAlu",
    "FpTernaryOp",
    "FpUnaryOp",
    "FxpBinaryOp",
    "GroupId",
    "HbmScalar",
    "HbmTensor",
    "InterSliceReduceOpF32",
    "InterSliceReduceOpI32",
    "IntraSliceReduceOpF32",
    "IntraSliceReduceOpI32",
    "LaneMode",
    "LogicBinaryOpF32",
    "LogicBinaryOpI32",
    "SpmTensor",
    "Stash",
    "SwitchConfig",
    "TagGuard",
    "TagMode",
    "TernaryArgMode",
    "TrfTensor",
    "VectorBranchTensor",
    "VectorFinalTensor",
    "VectorFpTensor",
    "VectorFxpTensor",
    "VrfTensor",
]
