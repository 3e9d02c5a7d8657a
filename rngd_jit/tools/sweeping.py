"""Estimates a kernel at every combination of its settings."""

from __future__ import annotations

import itertools
import math
import threading
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import closing
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import attrs

from rngd_jit.analysis.figures import figures_of
from rngd_jit.errors import KernelError, KernelWarning, ToolError, UsageError
from rngd_jit.reports.sweep import ORDERS, Point, Sweep
from rngd_jit.rust import feature_names
from rngd_jit.sdk.versions import Sdk
from rngd_jit.timing import MODELS, Model, model_named
from rngd_jit.tools import loading, workers
from rngd_jit.tools.inputs import scalars_for

MAX_POINTS = 1 << 20
LOST = "the process that worked on this point died; it may have run out of memory"
_ONE_AT_A_TIME = threading.RLock()
"""A Dask worker may have threads, and the warning filters and standard output are the whole process's."""


@attrs.frozen
class _Named:
    """A function by its name, with its file's text, so that a worker need not see our disk."""

    spec: str
    text: bytes | None
    folder: Path
    features: tuple[str, ...]


@lru_cache(maxsize=1)
def _resolve(named: _Named) -> Callable[..., object]:
    return loading.find(named.spec, named.text, named.folder, named.features)


def _evaluate(
    maker: _Named | Callable[..., object],
    model: str | Model,
    scalars: Mapping[str, int] | None,
    sdk: Sdk | None,
    settings: dict[str, Any],
) -> Point:
    function = _resolve(maker) if isinstance(maker, _Named) else maker
    with _ONE_AT_A_TIME, warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", KernelWarning)
        try:
            kernel = loading.build(function, settings, sdk)
            figures = figures_of(kernel, model, scalars_for([kernel], scalars)[0])
        except KernelError as error:
            place = (
                ""
                if isinstance(error, ToolError)
                else f"{Path(error.location.file).name}:{error.location.line}: "
            )
            return Point(settings, None, place + error.message)
    doubts = (
        f"{Path(w.filename).name}:{w.lineno}: {w.message}" for w in caught if w.category is KernelWarning
    )
    return Point(settings, figures, warnings=tuple(dict.fromkeys(doubts)))


def sweep(
    factory: str | Callable[..., object],
    grid: Mapping[str, Iterable[object]],
    *,
    model: str | Model = "silicon",
    scalars: Mapping[str, int] | None = None,
    by: str | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    features: Sequence[str] = (),
    sdk: str | None = None,
    on_point: Callable[[Point], object] | None = None,
) -> Sweep:
    """Estimates `factory(**settings)` at each point of `grid`, such as `{"k": [64, 256]}`, and ranks them.

    Args:
        factory: A function that returns a kernel, or its name as `file.py:name` or `package.module:name`.
        scalars: Values of `HbmScalar` parameters, at every point. All work that others guard is counted.
        by: `cycles`, `mac_per_ns` or `dm`. By default MAC/ns, or cycles unless every point multiplies.
        jobs: The processes to use, by default one for each core. With 1 everything runs in this one.
        scheduler: The address of a Dask scheduler, to use instead of this computer.
        features: Cargo features that are on at every point of `file.rs:name`, whose settings are
            `features` and its generic parameters.
        sdk: The release that every point is held to. The setting `sdk` varies it, for any kernel.
        on_point: Hears of each point as it finishes.
    """
    for what, value, known in (("model", model, list(MODELS)), ("by", by, [None, *ORDERS])):
        if value not in known and not (what == "model" and isinstance(value, Model)):
            raise UsageError(f"{what} is one of {', '.join(filter(None, known))}, not {value!r}")
    if jobs is not None and (not isinstance(jobs, int) or jobs < 1):
        raise UsageError(f"jobs is a whole number of at least 1, not {jobs!r}")
    if jobs is not None and scheduler is not None:
        raise UsageError("--jobs is for this computer and --scheduler for a cluster; give one of them")
    combinations = _combinations(grid)
    maker, function = _portable(factory, features)
    loading.check_names(function, [*grid, "sdk"] if sdk else list(grid))

    release = None if sdk is None else loading.target_named(sdk).sdk
    evaluate = partial(_evaluate, maker, model, scalars, release)
    answers = (
        workers.on_cores(evaluate, combinations, jobs)
        if scheduler is None
        else workers.on_cluster(evaluate, combinations, scheduler)
    )
    points = {}
    with closing(answers):  # which ends the workers, also if `on_point` is interrupted
        for at, point in answers:
            settings = combinations[at]
            points[at] = attrs.evolve(point, settings=settings) if point else Point(settings, None, LOST)
            if on_point:
                on_point(points[at])
    title = getattr(function, "__name__", "kernel")
    return Sweep.of(title, model_named(model).name, [points[at] for at in sorted(points)], by)


def _combinations(grid: Mapping[str, Iterable[object]]) -> list[dict[str, Any]]:
    if not isinstance(grid, Mapping):
        raise UsageError(
            f"a grid is a dict of lists, such as {{'k': [64, 256]}}, not a {type(grid).__name__}"
        )
    lists = []
    for name, values in grid.items():
        is_many = isinstance(values, Iterable) and not isinstance(values, str)
        lists.append(list(itertools.islice(values, MAX_POINTS + 1)) if is_many else [values])
        if not lists[-1]:
            raise UsageError(f"the setting {name} has no values")
    if (count := math.prod(map(len, lists))) > MAX_POINTS:
        raise UsageError(
            f"the settings make at least {count:,} points, and the limit for a sweep is {MAX_POINTS:,}; "
            "sweep fewer settings at a time"
        )
    return [dict(zip(grid, values, strict=True)) for values in itertools.product(*lists)]


def _portable(
    factory: object, features: Sequence[str]
) -> tuple[_Named | Callable[..., object], Callable[..., object]]:
    """What to send to a worker, and the function itself."""
    if callable(factory):
        return factory, factory
    if not isinstance(factory, str):
        raise UsageError(f"sweep takes a function that returns a kernel, not a {type(factory).__name__}")
    named = _Named(factory, loading.text_of(factory), Path.cwd(), feature_names(features))
    _resolve.cache_clear()
    return named, _resolve(named)
