"""Blocks that compose inside a kernel. Each takes tensors in HBM or DM, and matches them by their axes."""

from .attending import attention, causal_attention
from .moving import place, store

__all__ = ["attention", "causal_attention", "place", "store"]
