"""Hypothesis draws the same examples on every run, however slow the machine."""

import gc

from hypothesis import HealthCheck, settings

settings.register_profile(
    "repeatable", derandomize=True, deadline=None, database=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("repeatable")

# Traces and compiled engines pile up in one process, where searching them often for cycles is slow.
gc.set_threshold(50_000)
