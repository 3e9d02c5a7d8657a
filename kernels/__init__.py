"""Ready kernels for rngd-jit, and in `ops` the blocks that they are made of."""

from .attention import CachedAttention, attention, causal_attention
from .contraction import int8_contraction
from .convolution import conv2d
from .einstein import einsum
from .embedding import embedding
from .experts import expert_linear
from .matmul import gemm, gemv, quantised_linear
from .modular import modmul
from .movement import copy, transpose
from .negacyclic import ntt
from .normalization import layer_norm, rms_norm, softmax
from .ntt_plan import ntt_root, ntt_tables
from .pointwise import binary, gelu, swiglu, unary
from .reduction import reduce
from .rotary import rope
from .scaled import scaled_linear
from .selection import topk

__all__ = [
    "CachedAttention",
    "attention",
    "binary",
    "causal_attention",
    "conv2d",
    "copy",
    "einsum",
    "embedding",
    "expert_linear",
    "gelu",
    "gemm",
    "gemv",
    "int8_contraction",
    "layer_norm",
    "modmul",
    "ntt",
    "ntt_root",
    "ntt_tables",
    "quantised_linear",
    "reduce",
    "rms_norm",
    "rope",
    "scaled_linear",
    "softmax",
    "swiglu",
    "topk",
    "transpose",
    "unary",
]
