"""One pass through the switch, by configuration and ring size. Every slice receives the same bytes in each.

An order names axes, outermost first. G is the cluster, ABC the slice, PQ time and V the packet.
X is a broadcast.
"""

from functools import partial
from typing import Annotated

import numpy as np

from rngd_jit import Context, HbmTensor, Kernel, Mapping, SwitchConfig, axes, device, i8, m
from rngd_jit.chip import FLIT_BYTES, SLICES_PER_CHIP, SLICES_PER_CLUSTER

from .case import SLICE_BYTES, Array, Case

_SOURCE = "GABCPQV"
_ORDERS = {"broadcast": ("AXC", "PQB"), "transpose": ("ACB", "PQ"), "intertranspose": ("AQC", "PB")}
"""Slice and time after the switch."""


def _sizes(route: str, ring: int) -> dict[str, int]:
    b = ring // 2
    steps = SLICE_BYTES // FLIT_BYTES // b
    slices = {"G": SLICES_PER_CHIP // SLICES_PER_CLUSTER, "A": SLICES_PER_CLUSTER // ring, "B": b, "C": 2}
    return slices | {"P": steps, "Q": 1 if route == "broadcast" else b, "V": FLIT_BYTES, "X": b}


def _config(route: str, slice1: int, slice0: int) -> SwitchConfig:
    if route == "broadcast":
        return SwitchConfig.Broadcast1(slice1=slice1, slice0=slice0)
    if route == "transpose":
        return SwitchConfig.Transpose(slice1=slice1, slice0=slice0)
    return SwitchConfig.InterTranspose(slice1=slice1, slice0=slice0, time0=1)


def _kernel(route: str, sizes: dict[str, int]) -> Kernel:
    named = dict(zip(sizes, axes(**sizes), strict=True))
    slices, time = _ORDERS[route]

    def of(order: str) -> Mapping:
        return m[tuple(named[name] for name in order)]

    Source = of(_SOURCE)

    @device(chip=1)
    def switch(ctx: Context, x: Annotated[HbmTensor, i8, Source]) -> HbmTensor:
        packets = ctx.main.begin(x.to_dm(ctx.tdma, of("G"), of("ABC"), of("PQV"))).fetch(of("PQ"), of("V"))
        routed = packets.switch(_config(route, sizes["B"], sizes["C"]), of(slices), of(time))
        return routed.collect().commit_trim().commit().to_hbm(ctx.tdma, of(f"G{slices}{time}V"))

    return switch


def _expected(route: str, sizes: dict[str, int], x: Array) -> Array:
    order = "G{}{}V".format(*_ORDERS[route])
    if "X" in order:
        return np.asarray(np.einsum(f"X{_SOURCE}->{order}", np.broadcast_to(x, (sizes["X"], *x.shape))))
    return np.asarray(np.einsum(f"{_SOURCE}->{order}", x))


def _case(route: str, ring: int) -> Case:
    sizes = _sizes(route, ring)
    return Case(
        suite="switch",
        parameters={"route": route, "ring": ring},
        kernel=partial(_kernel, route, sizes),
        inputs=[(i8, [sizes[name] for name in _SOURCE])],
        expected=partial(_expected, route, sizes),
        nbytes=SLICES_PER_CHIP * SLICE_BYTES,
    )


def suite() -> list[Case]:
    return [_case(route, ring) for route in _ORDERS for ring in (4, 32, SLICES_PER_CLUSTER)]
