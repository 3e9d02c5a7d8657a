"""The parallel copies in which each cluster, or each chip, keeps a part of its own choosing."""

from __future__ import annotations

from collections.abc import Iterable

from rngd_jit.errors import MappingError
from rngd_jit.language import views
from rngd_jit.language.dma import parallel_copy
from rngd_jit.language.recorder import Issuer, issuer
from rngd_jit.language.scalars import Whole
from rngd_jit.language.shuffle import Units
from rngd_jit.language.stored import readable
from rngd_jit.language.tensors import DmTensor, new_dm
from rngd_jit.mapping import Mapping, MappingLike, as_mapping, digits
from rngd_jit.mapping.terms import compact


class ParallelCopies(Issuer):
    def parallel_copy_cluster_slice(
        self,
        tensor: DmTensor,
        slice_indices: Iterable[Whole],
        axis: MappingLike,
        sliced: MappingLike | None = None,
        element: MappingLike | None = None,
    ) -> DmTensor:
        """On Sub: cluster `n` keeps index `slice_indices[n]` of `axis`, the outermost one of the tensor.

        `sliced` is the Element of such a tile. `element` is the result's, by default all but `axis`.
        """
        step = "parallel_copy_cluster_slice"
        held, axis = readable(tensor, DmTensor, f"the tensor of {step}").element, as_mapping(axis)
        chosen = [picked for _, picked in digits.partition(compact(held.terms), axis.terms)]
        if chosen != sorted(chosen, reverse=True):
            raise MappingError(
                f"{step} picks along the outermost axis, and in {held!r} that is not {axis!r}; "
                "put that axis first in the tensor's Element"
            )
        return self._keep(tensor, tensor._space.clusters, slice_indices, axis, (sliced, element), step)

    def parallel_copy_chip_slice(
        self,
        tensor: DmTensor,
        slice_indices: Iterable[Whole],
        axis: MappingLike,
        sliced: MappingLike | None = None,
        element: MappingLike | None = None,
    ) -> DmTensor:
        """On Sub: chip `n` keeps index `slice_indices[n]` of `axis`.

        `sliced` is the Element of such a tile. `element` is the result's, by default all but `axis`.
        """
        step = "parallel_copy_chip_slice"
        readable(tensor, DmTensor, f"the tensor of {step}")
        return self._keep(tensor, tensor._space.chips, slice_indices, axis, (sliced, element), step)

    def _keep(
        self,
        tensor: DmTensor,
        units: Units,
        indices: Iterable[Whole],
        axis: MappingLike,
        given: tuple[MappingLike | None, MappingLike | None],
        step: str,
    ) -> DmTensor:
        recorder, _ = issuer(self, step, "sub")
        sliced, element = given
        tiles = [views.tile(tensor._view, index, axis, 1, sliced) for index in units.choices(indices, step)]
        if element is None:
            element = Mapping(digits.without(tensor.element.terms, as_mapping(axis).terms))
        result = new_dm(recorder, tensor.dtype, tensor._space, element)
        for unit in units.live(tensor._view):
            parallel_copy(self, units.only(tiles[unit], unit), units.only(result._view, unit), step)
        return result
