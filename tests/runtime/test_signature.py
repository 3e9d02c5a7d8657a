from __future__ import annotations

import dataclasses
from typing import Annotated, NamedTuple

import numpy as np
import pytest

from rngd_jit import (
    ArgumentError,
    ConstraintError,
    Context,
    HbmTensor,
    MappingError,
    axes,
    device,
    i8,
    i32,
    m,
)
from tests.runtime.kernels import K, S, Tensor, data, load, moved


class Pair(NamedTuple):
    left: Tensor
    right: Tensor


@dataclasses.dataclass
class Weights:
    up: Tensor
    rest: tuple[Tensor, Pair]


@device(chip=1)
def reverse(ctx: Context, weights: Weights) -> tuple[HbmTensor, ...]:
    down, pair = weights.rest
    return tuple(moved(ctx, x) for x in (pair.right, pair.left, down, weights.up))


def identity(size, dtype):
    (A,) = axes(A=size)

    def inner():
        @dataclasses.dataclass
        class Box:
            x: Annotated[HbmTensor, dtype, m[A]]

        @device(chip=1)
        def kernel(ctx: Context, box: Box) -> HbmTensor:
            return box.x

        return kernel, Box

    return inner()


def test_annotations_see_the_variables_of_nested_factories():
    made = [identity(3, i8), identity(5, i32)]
    for (kernel, box), x in zip(
        made, [np.arange(3, dtype=np.int8), np.arange(5, dtype=np.int32)], strict=True
    ):
        np.testing.assert_array_equal(kernel(box(x)), x, strict=True)


def test_tuples_and_dataclasses_nest():
    a, b, c, d = map(data, range(4))
    np.testing.assert_array_equal(reverse(Weights(a, (b, Pair(c, d)))), [d, c, b, a])
    names = [parameter.name for parameter in reverse.trace().trace.parameters]
    assert names == ["weights.up", "weights.rest[0]", "weights.rest[1].left", "weights.rest[1].right"]


@pytest.mark.parametrize(
    ("args", "message"),
    [
        ((), r"reverse\(weights\) takes 1 argument and got 0"),
        ((data(),), "`weights` must be a Weights; this ndarray has no `up`"),
        ((Weights(data(), (data(),)),), "`weights.rest` must be a tuple of 2, not a tuple of 1"),
        (
            (Weights(data(), (data(), (data(), data()[1:]))),),
            r"`weights.rest\[1\].right` has shape \(255, 16\)",
        ),
    ],
)
def test_arguments_of_the_wrong_structure(args, message):
    with pytest.raises(ArgumentError, match=message):
        reverse(*args)


def unannotated(ctx, x): ...
def number(ctx, x: int): ...
def bare(ctx, x: HbmTensor): ...
def no_dtype(ctx, x: Annotated[HbmTensor, m[S, K]]): ...
def numpy_dtype(ctx, x: Annotated[HbmTensor, np.int8, m[S, K]]): ...
def open_tuple(ctx, x: tuple[Tensor, ...]): ...
def unknown(ctx, x: Annotated[HbmTensor, i8, m[Missing]]): ...  # noqa: F821
def starred(ctx, *x: Tensor): ...
def no_context(x: Annotated[HbmTensor, i8, m[S]]): ...
def uneven(ctx, x: Annotated[HbmTensor, i8, m[K / 3]]): ...
def no_mapping(ctx, x: Annotated[HbmTensor, i8, (256, 16)]): ...


def stays_on_chip(ctx, x: Tensor):
    return load(ctx, x)


@pytest.mark.parametrize(
    ("function", "kind", "message"),
    [
        (unannotated, ConstraintError, "`x` of unannotated has no annotation"),
        (number, ConstraintError, "Numbers come from a function that makes the kernel"),
        (bare, ConstraintError, r"A parameter is Annotated\[HbmTensor, dtype, Element\]"),
        (no_dtype, ConstraintError, "with a dtype such as i8"),
        (numpy_dtype, ConstraintError, "with a dtype such as i8"),
        (open_tuple, ConstraintError, "fixed-length tuple"),
        (unknown, ConstraintError, "'Missing' is not defined"),
        (starred, ConstraintError, "is variadic positional"),
        (no_context, ConstraintError, "first parameter is its context"),
        (uneven, MappingError, "parameter `x`: .* 3 does not divide"),
        (no_mapping, MappingError, "parameter `x`: expected a mapping"),
        (stays_on_chip, ConstraintError, "not a DmTensor"),
    ],
)
def test_a_bad_signature_names_the_def(function, kind, message):
    with pytest.raises(kind, match=message) as caught:
        device()(function).trace()
    assert caught.value.location.text.startswith(f"def {function.__name__}(")


def test_a_misused_decorator():
    with pytest.raises(ConstraintError, match=r"write @device\(chip=1\)"):
        device(number)
    with pytest.raises(ConstraintError, match="chip=3 is no RNGD device"):
        device(chip=3)
    with pytest.raises(ConstraintError, match="plain `def`"):
        device()(42)
