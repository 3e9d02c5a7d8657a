"""Cycles: what each instruction costs under a model, and when a program's queues run it."""

from rngd_jit.timing.costs import cost
from rngd_jit.timing.estimating import estimate
from rngd_jit.timing.models import MODELS, Model, model_named
from rngd_jit.timing.results import Timing
from rngd_jit.timing.spans import ClusterCounter, Region, Span
from rngd_jit.timing.work import Cost

__all__ = [
    "MODELS",
    "ClusterCounter",
    "Cost",
    "Model",
    "Region",
    "Span",
    "Timing",
    "cost",
    "estimate",
    "model_named",
]
