"""Blocks that compose inside a kernel. Each takes tensors in HBM or DM, and matches them by their axes."""

from .moving import place, store

__all__ = ["place", "store"]
