"""The asymmetric slices, as SDK 0.7 and before spell them."""

from __future__ import annotations

from collections.abc import Iterable

from rngd_jit.errors import MappingError
from rngd_jit.language import views
from rngd_jit.language.recorder import Issuer, issuer
from rngd_jit.language.scalars import Whole
from rngd_jit.language.stored import readable
from rngd_jit.language.tensors import DmTensor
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
        return self._keep(tensor, "cluster", slice_indices, axis, (sliced, element), step)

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
        return self._keep(tensor, "chip", slice_indices, axis, (sliced, element), step)

    def _keep(
        self,
        tensor: DmTensor,
        level: str,
        indices: Iterable[Whole],
        axis: MappingLike,
        given: tuple[MappingLike | None, MappingLike | None],
        step: str,
    ) -> DmTensor:
        issuer(self, step, "sub")
        (sliced, element), plan, held = given, tensor._plan(step), tensor._view.element
        positions = plan._picks[level].units.choices(indices, step)
        tiles, offsets = zip(
            *(views.cut(held, at, axis, 1, sliced, "Element") for at in positions), strict=True
        )
        if element is None:
            element = Mapping(digits.without(tensor.element.terms, as_mapping(axis).terms))
        element = as_mapping(element)
        return plan._keeping(level, tiles[0], offsets, element)._copied(self, element, step)
