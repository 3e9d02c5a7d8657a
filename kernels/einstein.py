"""NumPy's `einsum` of two operands."""

# As text, an annotation keeps its own axes of size 1. Otherwise `typing` may hand it an equal one's.
from __future__ import annotations

from collections import Counter
from string import ascii_letters
from typing import Annotated

from rngd_jit import ArgumentError, Context, DType, HbmTensor, Kernel, bf16, device

from ._common import check_sizes, factory
from .planning.dense import dense_problem, multiply, plans
from .planning.plan import Plan
from .planning.problem import Dim, Dims, row_major


def _letters(spec: object) -> tuple[str, str, str]:
    """Those of each operand and of the result."""
    if not isinstance(spec, str):
        raise ArgumentError(f"spec must be a text such as 'mk,kn->mn', not {spec!r}")
    inputs, arrow, result = spec.replace(" ", "").partition("->")
    operands = inputs.split(",")
    if "..." in spec:
        raise ArgumentError(f"spec {spec!r} has `...`, whose sizes have no names; give each axis a letter")
    if spec.endswith("-"):
        raise ArgumentError(f"spec {spec!r} ends in '-'; in a shell, quote it, or `>` redirects the output")
    if len(operands) != 2:
        raise ArgumentError(f"einsum takes two operands, and spec {spec!r} has {len(operands)}")
    for letters in (*operands, result):
        if odd := [each for each in letters if each not in ascii_letters]:
            raise ArgumentError(f"spec {spec!r} has {odd[0]!r}; an axis is one letter, as in 'mk,kn->mn'")
        if twice := [letter for letter, count in Counter(letters).items() if count > 1]:
            raise ArgumentError(
                f"spec {spec!r} repeats {twice[0]!r} in {letters!r}, and a tensor holds each axis once; "
                "take a diagonal on the host"
            )
    counts = Counter("".join(operands))
    if unknown := [letter for letter in result if letter not in counts]:
        raise ArgumentError(f"the result of spec {spec!r} has {unknown[0]!r}, which neither operand has")
    implied = "".join(sorted(letter for letter, count in counts.items() if count == 1))
    return operands[0], operands[1], result if arrow else implied


def _dims(spec: str, sizes: dict[str, int]) -> list[Dims]:
    tensors = _letters(spec)
    letters = dict.fromkeys("".join(tensors))
    if missing := [letter for letter in letters if letter not in sizes]:
        raise ArgumentError(f"spec {spec!r} needs a size for {', '.join(missing)}, as in {missing[0]}=128")
    if extra := [name for name in sizes if name not in letters]:
        raise ArgumentError(
            f"spec {spec!r} has no axis {', '.join(extra)}; its axes are {', '.join(letters)}"
        )
    check_sizes(**sizes)
    # Axes are capitals, as everywhere, unless the spec tells two apart by their case.
    names = {each: each if each.swapcase() in letters else each.upper() for each in letters}
    return [tuple(Dim.of(names[each], int(sizes[each])) for each in tensor) for tensor in tensors]


def _kernel(plan: Plan, first: Dims, second: Dims, result: Dims) -> Kernel:
    problem, A, B = plan.roles.problem, row_major(first), row_major(second)
    dtype = problem.dtype

    @device(macs=problem.macs)
    def einsum(
        ctx: Context, a: Annotated[HbmTensor, dtype, A], b: Annotated[HbmTensor, dtype, B]
    ) -> HbmTensor:
        return multiply(ctx, plan, a, b).reshape(row_major(result))

    return einsum


@factory
def alternatives(
    spec: str, count: int, /, dtype: DType = bf16, out: DType | None = None, **sizes: int
) -> list[tuple[Plan, Kernel]]:
    """The best plans for `einsum`, each with its kernel. The first is the one that it takes."""
    a, b, result = _dims(spec, sizes)
    problem = dense_problem(a, b, result, dtype, out)
    return [(plan, _kernel(plan, a, b, result)) for plan in plans(problem, count)]


@factory
def einsum(spec: str, dtype: DType = bf16, *, out: DType | None = None, **sizes: int) -> Kernel:
    """A kernel for `np.einsum(spec, a, b)`, as in `einsum("bmk,bkn->bmn", b=3, m=100, k=200, n=72)`.

    Args:
        spec: Of two operands, with a letter for each axis. Without `->`, the result is as NumPy's.
        dtype: i8, which sums in i32 and wraps, or f8e4m3, f8e5m2 or bf16, which sum in f32.
        out: The result's type: that of the sums, or bf16 in place of f32.
        sizes: Of each letter.
    """
    return alternatives(spec, 1, dtype, out, **sizes)[0][1]
