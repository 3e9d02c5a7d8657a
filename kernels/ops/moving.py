"""Moves a tensor from one layout to another."""

from rngd_jit import Context, DmTensor, HbmTensor, Mapping, m
from rngd_jit.compiler import sketch
from rngd_jit.origin import block
from rngd_jit.timing.models import SILICON, Model

Tensor = HbmTensor | DmTensor


@block
def place(ctx: Context, tensor: Tensor, cluster: Mapping, slice: Mapping, element: Mapping) -> DmTensor:
    """`tensor` in DM under these mappings. Digits that only they have are copies."""
    if isinstance(tensor, HbmTensor):
        return tensor.to_dm(ctx.tdma, cluster, slice, element)
    if (tensor.cluster, tensor.slice, tensor.element) == (cluster, slice, element):
        return tensor
    return tensor.to_dm(ctx.tdma, slice, element, cluster=cluster)


def place_cycles(
    tensor: Tensor, cluster: Mapping, slice: Mapping, element: Mapping, model: Model = SILICON
) -> int:
    """The cycles of the instructions that `place` would issue, one after another."""
    dtype, own = tensor.dtype, tensor.element
    where = (tensor.cluster, tensor.slice) if isinstance(tensor, DmTensor) else None

    def moved(ctx: Context) -> None:
        source = DmTensor.new(dtype, *where, own) if where else HbmTensor.new(dtype, own)
        place(ctx, source, cluster, slice, element)

    return sum(cost.cycles for cost in sketch.costs(moved, model))


@block
def store(ctx: Context, tensor: Tensor, element: Mapping) -> HbmTensor:
    """`tensor` in HBM under `element`."""
    if isinstance(tensor, HbmTensor) and tensor.element == m[element]:
        return tensor
    return tensor.to_hbm(ctx.tdma, element)
