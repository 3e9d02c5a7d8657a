"""The figures of `rngd-jit validate`: timings that RNGD's users published, each with its kernel rebuilt."""

from .catalogue import Figure, figures

__all__ = ["Figure", "figures"]
