"""Seeded random kernels over aliasing tiles, each with a NumPy model that runs it line by line."""

import random
from typing import Annotated

import numpy as np

from rngd_jit import FxpBinaryOp, HbmTensor, TagMode, axes, device, i32, m, pad, resize

S, R, C = axes(S=2, R=12, C=1024)  # 48 KiB a slice
SLICES = pad(S, 64)


def _window(chance, rows, columns):
    return chance.randrange(R.size - rows + 1), 128 * chance.randrange((C.size - columns) // 128 + 1)


def _tile(tensor, corner, rows, columns):
    return tensor.tile(corner[0], R, rows).tile(corner[1], C, columns)


def _part(array, corner, rows, columns):
    return array[:, corner[0] : corner[0] + rows, corner[1] : corner[1] + columns]


def _stream(queue, tile, rows, columns):
    return queue.begin(tile).fetch(resize(R, rows), resize(C, columns)).collect()


def random_program(seed, steps=60, most_live=10):
    """A kernel that works on its argument in place, and a function that does the same to an array."""
    chance = random.Random(seed)
    plan, live = [("new", 0)], [0]
    for step in range(1, steps):
        kind = chance.choice(["new", "new", "drop", "load", "store", "copy", "memset", "add", "add"])
        if kind == "new" and len(live) < most_live:
            plan.append(("new", step))
            live.append(step)
        elif kind in ("new", "drop") and len(live) > 2:
            plan.append(("drop", live.pop(chance.randrange(len(live)))))
        elif kind not in ("new", "drop") and len(live) > 1:
            shape = chance.choice([(1, 1024), (2, 1024), (4, 256), (12, 128)])
            corners = [_window(chance, *shape) for _ in range(3)]
            names = [*chance.sample(live, 2), chance.choice(live)]
            plan.append((kind, names, corners, shape, chance.choice(["main", "sub"])))
    plan += [("drop", name) for name in live]

    @device(chip=1, pe=1)
    def kernel(ctx, x: Annotated[HbmTensor, i32, m[S, R, C]]):
        tensors, results = {}, []
        for number, (kind, names, *rest) in enumerate(plan):
            if kind == "new":
                tensors[names] = x.to_dm(ctx.tdma, m[1], SLICES, m[R, C])
            elif kind == "drop":
                results.append(tensors.pop(names).to_hbm(ctx.tdma, m[S, R, C]))
            else:
                corners, shape, queue = rest
                target, source, operand = (
                    _tile(tensors[name], corner, *shape) for name, corner in zip(names, corners, strict=True)
                )
                if kind == "load":
                    _tile(x, corners[1], *shape).to_dm_view(ctx.tdma, target)
                elif kind == "store":
                    source.to_hbm_view(ctx.tdma, _tile(x, corners[0], *shape))
                elif kind == "copy":
                    source.to_dm_view(ctx.tdma, target)
                elif kind == "memset":
                    target.memset(number, ctx.sub)
                else:
                    vrf = _stream(ctx.sub, operand, *shape).to_vrf()
                    chain = _stream(getattr(ctx, queue), source, *shape).vector_init()
                    added = chain.vector_intra_slice_tag(TagMode.Zero).vector_fxp(FxpBinaryOp.AddFxp, vrf)
                    added.vector_final().commit_trim().commit_view(target)
        return tuple(results)

    def model(x):
        tensors, results = {}, []
        for number, (kind, names, *rest) in enumerate(plan):
            if kind == "new":
                tensors[names] = x.copy()
            elif kind == "drop":
                results.append(tensors.pop(names))
            else:
                corners, shape, _ = rest
                target, source, operand = (
                    _part(tensors[name], corner, *shape) for name, corner in zip(names, corners, strict=True)
                )
                if kind == "store":
                    _part(x, corners[0], *shape)[...] = source
                else:
                    loaded = _part(x, corners[1], *shape)
                    values = {
                        "load": loaded,
                        "copy": source,
                        "memset": np.int32(number),
                        "add": source + operand,
                    }
                    target[...] = values[kind]
        return results

    return kernel, model
