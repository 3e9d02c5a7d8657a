"""A brute-force model of mappings: each is a list with one cell a position, built beside the real thing.

A live cell is a tuple of indices, one for each name in NAMES. A dead one is the set of the kinds of padding
that it may report: one, except where reordered digits leave open which padding is the outer.
"""

from itertools import product
from math import prod
from typing import NamedTuple

from hypothesis import strategies as st

from rngd_jit.mapping import Level, Mapping, Padding, axes, m, pad, resize

NAMES = "ABC"
ORIGIN = (0,) * len(NAMES)
MOST_POSITIONS = 400


class Model(NamedTuple):
    real: Mapping
    cells: list

    def _repr_pretty_(self, printer, cycle):
        printer.text(f"{self.real!r} {dict(self.real.axes)}")


def is_live(cell):
    return isinstance(cell, tuple)


def plus(left, right):
    return tuple(a + b for a, b in zip(left, right, strict=True))


def axis(name, size):
    cells = [tuple(index * (name == other) for other in NAMES) for index in range(size)]
    return Model(axes(**{name: size})[0], cells)


def broadcast(size):
    return Model(m[size], [ORIGIN] * size)


def pair(outer, inner):
    def join(left, right):
        if is_live(left) and is_live(right):
            return plus(left, right)
        return right if is_live(left) else left

    return Model(m[outer.real, inner.real], [join(*both) for both in product(outer.cells, inner.cells)])


def padded(model, size, kind):
    return Model(pad(model.real, size, kind), model.cells + [{kind}] * (size - len(model.cells)))


def reordered(model, radices, order, gap=None):
    """The model's digits, given innermost first, in a new order, with `gap` after the first of them."""
    parts, rest = [], model.real
    for at, radix in enumerate(radices):
        parts.append((rest % radix, [(digit * prod(radices[:at]), ORIGIN) for digit in range(radix)]))
        rest = rest / radix
    parts = [parts[at] for at in order]
    if gap:
        parts.insert(1, (gap.real, [(0, cell) for cell in gap.cells]))
    cells = []
    for digits in product(*(values for _, values in parts)):
        found = [model.cells[sum(position for position, _ in digits)], *(cell for _, cell in digits)]
        if all(map(is_live, found)):
            cells.append(tuple(map(sum, zip(*found, strict=True))))
        else:
            cells.append(set().union(*(cell for cell in model.cells + found if not is_live(cell))))
    return Model(m[tuple(real for real, _ in parts)], cells)


def divisors(size):
    return [n for n in range(2, size) if size % n == 0] or [1, size]


def _operate(rng, model, lossy):
    size = len(model.cells)
    n = rng.choice(divisors(size))
    match rng.choice(["pad", "pad", "reorder", "reorder", *(["/", "%", "="] if lossy else [])]):
        case "pad":
            unit = rng.choice([2, 3, 4, 8])
            return padded(model, size + (-size % unit or unit), rng.choice(list(Padding)))
        case "/":
            return Model(model.real / n, model.cells[::n])
        case "%":
            return Model(model.real % n, model.cells[:n])
        case "=":
            n = rng.randint(1, size)
            return Model(resize(model.real, n), model.cells[:n])
    k = rng.choice(divisors(size // n))
    return reordered(model, [n, k, size // n // k], rng.sample(range(3), 3))


def build(rng, leaves, lossy=True):
    """A random expression that names each leaf once."""
    if len(leaves) == 1:
        model, operations = leaves[0], rng.choice([0, 1, 2, 3])
    else:
        cut = rng.randint(1, len(leaves) - 1)
        model, other = build(rng, leaves[:cut], lossy), build(rng, leaves[cut:], lossy)
        size, operations = len(model.cells), rng.choice([0, 0, 0, 1, 2])
        if size * len(other.cells) > MOST_POSITIONS:
            return model
        if rng.randint(0, 3):
            model = pair(model, other)
        else:
            n = rng.choice(divisors(size))
            model = reordered(model, [n, size // n], rng.sample(range(2), 2), other)
    for _ in range(operations):
        model = _operate(rng, model, lossy)
    return model


@st.composite
def models(draw, count=1):
    """`count` random mappings over the same axes."""
    rng = draw(st.randoms(use_true_random=True))
    leaves = [axis(name, rng.choice([2, 3, 4, 5, 6, 8, 12])) for name in NAMES[: rng.randint(1, 3)]]
    if len(leaves) == 1:
        leaves = [axis("A", rng.randint(1, 60))]
    found = []
    for _ in range(count):
        chosen = [leaf for leaf in leaves if rng.randint(0, 7)]
        if not chosen or not rng.randint(0, 3):
            chosen.append(broadcast(rng.randint(2, 3)))
        found.append(build(rng, rng.sample(chosen, len(chosen)), lossy=not rng.randint(0, 2)))
    return found


def cell_at(mapping, position):
    found = mapping.at(position)
    return found if isinstance(found, Padding) else tuple(found.get(name, 0) for name in NAMES)


def layout(*mappings):
    """The mappings as the levels of one dense buffer."""
    sizes = [mapping.size for mapping in mappings]
    return tuple(Level(mapping.terms, prod(sizes[at + 1 :])) for at, mapping in enumerate(mappings))


def visits(nest, buffers=1):
    """Runs a nest: (the position in the stream, the address in each buffer) for each step."""
    found = []
    for counters in product(*(range(loop.trips) for loop in nest.loops)):
        if all(sum(map(int.__mul__, counters, bound.weights)) < bound.limit for bound in nest.bounds):
            rows = [
                [n * x for x in (loop.step, *loop.strides)]
                for n, loop in zip(counters, nest.loops, strict=True)
            ]
            found.append(tuple(map(sum, zip([0] * (1 + buffers), *rows, strict=True))))
    return found
