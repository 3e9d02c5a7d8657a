"""Blocks that compose inside a kernel. Each takes tensors in HBM or DM, and matches them by their axes."""

from rngd_jit.origin import block

from .attending import attention, causal_attention
from .contracting import contract
from .elementwise import binary, cast, store, swiglu, unary
from .moving import place
from .reducing import layer_norm, reduce, rms_norm, softmax

__all__ = [
    "attention",
    "binary",
    "block",
    "cast",
    "causal_attention",
    "contract",
    "layer_norm",
    "place",
    "reduce",
    "rms_norm",
    "softmax",
    "store",
    "swiglu",
    "unary",
]
