"""Random kernels made of blocks, each with the NumPy that gives its result."""

import random
from functools import partial
from math import prod
from typing import Annotated, NamedTuple

import numpy as np

from rngd_jit import Context, HbmTensor, Mapping, axes, bf16, device, f32, m, pad
from rngd_kernels import ops
from tests.kernels.arrays import noise

SIZES = (1, 2, 3, 5, 8, 12, 16, 37, 64, 72, 100, 128, 301, 576, 1000, 2048)
FUNCTIONS = {
    "tanh": np.tanh,
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "silu": lambda x: x / (1 + np.exp(-x)),
}


class Value(NamedTuple):
    """Its array has every axis of the composition, with one position of those that it lacks."""

    make: object
    axes: tuple
    array: np.ndarray


def rounded(array, dtype):
    return array.astype(dtype.numpy).astype(float)


class Composition:
    """Results are f32, so that no rounding to bf16 can fall the other way than NumPy's."""

    def __init__(self, seed, most=200_000, contracts=True):
        self.rng = rng = random.Random(seed)
        self.pe, self.said, self.inputs = rng.choice([8, 8, 8, 4, 1]), [], []
        while prod(sizes := [rng.choice(SIZES) for _ in range(rng.choice([1, 2, 2, 2, 3, 3, 4]))]) > most:
            pass
        self.axes = axes(**dict(zip("ABCD", sizes, strict=False)))
        value = self.operand(self.axes)
        if contracts and self.pe == 8 and rng.random() < 0.25:
            value = self.contract(value)
        for _ in range(rng.randint(1, 3)):
            value = rng.choice([self.unary, self.binary, self.binary, self.reduce, self.norm, self.place])(
                value
            )
        self.value, self.order = value, self.shuffled(value.axes)
        self.said.append(f"store {self.order}")

    def __str__(self):
        return f"pe={self.pe} {[(a.name, a.size) for a in self.axes]}: " + "; ".join(self.said)

    def shuffled(self, some):
        return tuple(self.rng.sample(some, len(some))) if self.rng.random() < 0.3 else tuple(some)

    def some(self, of):
        return tuple(axis for axis in of if self.rng.random() < 0.5) or of[-1:]

    def places(self, some):
        return tuple(next(at for at, axis in enumerate(self.axes) if axis is each) for each in some)

    def operand(self, some):
        order, dtype, at = self.shuffled(some), self.rng.choice([bf16, f32]), len(self.inputs)
        data = noise([axis.size for axis in order], dtype, at)
        self.inputs.append((dtype, m[1, *(axis for axis in order if axis.size > 1)], data.squeeze()))
        self.said.append(f"input {dtype} {order}")
        array = data.astype(float).transpose(np.argsort(self.places(order)))
        lacking = [at for at in range(len(self.axes)) if at not in self.places(order)]
        value = Value(
            lambda ctx, given: given[at].reshape(m[1, *order]), order, np.expand_dims(array, lacking)
        )
        return self.place(value) if self.rng.random() < 0.3 else value

    def then(self, said, block, some, array, *operands):
        self.said.append(said)
        return Value(lambda ctx, given: block(ctx, *(x.make(ctx, given) for x in operands)), some, array)

    def place(self, x):
        """In a layout such as a user might make by hand."""
        rng, spatial, local, room = self.rng, [], [], self.pe * 64
        for axis in rng.sample(x.axes, len(x.axes)):
            parts = min(room, 1 << rng.randint(0, (axis.size - 1).bit_length()))
            each = -(-axis.size // parts)
            each += -each % rng.choice([1, 8])
            outer, inner = pad(axis, parts * each).split(each)
            spatial, local, room = [*spatial, outer], [*local, inner], room // parts
        spatial.append(rng.choice([pad(1, room), m[room]]))
        cluster, slices = m[*rng.sample(spatial, len(spatial))].split(min(self.pe, 4) * 64)
        *outer, row = rng.sample(local, len(local)) or [m[1]]
        element = Mapping(m[1, *outer, pad(row, row.size + -row.size % rng.choice([4, 8, 16]))].terms)
        if element.size > 8192:
            return x
        where = cluster, slices, element
        return self.then(f"place {where}", lambda ctx, x: ops.place(ctx, x, *where), x.axes, x.array, x)

    def unary(self, x):
        op = self.rng.choice(list(FUNCTIONS))
        return self.then(
            op, lambda ctx, x: ops.unary(ctx, x, op, dtype=f32), x.axes, FUNCTIONS[op](x.array), x
        )

    def binary(self, x):
        a, b = self.rng.sample([x, self.operand(self.rng.choice([x.axes, self.some(self.axes)]))], 2)
        both = tuple(axis for at, axis in enumerate(self.axes) if at in self.places(a.axes + b.axes))
        op = self.rng.choice(["add", "subtract", "multiply", "maximum", "swiglu"])
        if op == "swiglu":
            array = FUNCTIONS["silu"](a.array) * b.array
            return self.then(op, lambda ctx, *two: ops.swiglu(ctx, *two, dtype=f32), both, array, a, b)
        array = getattr(np, op)(a.array, b.array)
        return self.then(op, lambda ctx, *two: ops.binary(ctx, *two, op, dtype=f32), both, array, a, b)

    def contract(self, x):
        """Of inputs only, which it rounds as NumPy does."""
        other = self.operand(self.some(self.axes))
        over = self.some(other.axes)
        kept = tuple(axis for axis in x.axes if self.places([axis])[0] not in self.places(over))
        array = (rounded(x.array, bf16) * rounded(other.array, bf16)).sum(self.places(over), keepdims=True)
        return self.then(f"contract {over}", partial(ops.contract, over=over), kept, array, x, other)

    def reduce(self, x):
        if not x.axes:
            return x
        op, over = self.rng.choice(["sum", "max", "min"]), self.some(x.axes)
        kept = tuple(axis for axis in x.axes if self.places([axis])[0] not in self.places(over))
        array = getattr(x.array, op)(self.places(over), keepdims=True)
        return self.then(f"{op} {over}", lambda ctx, x: ops.reduce(ctx, x, op, over=over), kept, array, x)

    def norm(self, x):
        if not x.axes:
            return x
        name, over = self.rng.choice(["softmax", "rms_norm", "layer_norm"]), self.some(x.axes)
        along, extra = {"axis": self.places(over), "keepdims": True}, {"over": over, "dtype": f32}
        vectors = [self.operand(over) for _ in range(["softmax", "rms_norm", "layer_norm"].index(name))]
        if name == "softmax":
            array = np.exp(x.array - x.array.max(**along))
            array /= array.sum(**along)
        else:
            array, extra["eps"] = x.array - (name == "layer_norm") * x.array.mean(**along), 0.1
            array = array / np.sqrt((array**2).mean(**along) + 0.1) * vectors[0].array
            array = array + sum(bias.array for bias in vectors[1:])
        block = getattr(ops, name)
        return self.then(f"{name} {over}", lambda *given: block(*given, **extra), x.axes, array, x, *vectors)

    def kernel(self):
        Given = tuple[*(Annotated[HbmTensor, dtype, element] for dtype, element, _ in self.inputs)]

        @device(pe=self.pe)
        def composed(ctx: Context, given: Given) -> HbmTensor:
            return ops.cast(ctx, self.value.make(ctx, given), f32, out=m[1, *self.order])

        return composed

    def expected(self):
        own = self.places(self.order)
        rest = [at for at in range(len(self.axes)) if at not in own]
        return self.value.array.transpose([*own, *rest]).reshape([axis.size for axis in self.order])
