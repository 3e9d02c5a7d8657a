"""How each release of the SDK spells a job, for the errors that say what to write instead."""

from __future__ import annotations

from typing import NamedTuple

from rngd_jit.sdk.calls import form, forms
from rngd_jit.sdk.versions import NEWEST, V0_4, V0_5, V0_6, V0_7, V0_8, V0_9, Releases, Sdk, since, until

UNRELEASED = (
    *("vector_cast", "vector_filter_by_bitmap", "vector_filter_by_tag", "per_cluster", "extent"),
    *("commit_prefix", "contract_time_prefix", "vector_cumsum", "vector_scale", "gather_window"),
    *("num_chip", "num_cluster", "to_trf_prefix"),
)
"""Methods of the vendor's development line."""
UNRELEASED_ON = {"SpmTensor": ("get", "reshape", "to_hbm", "to_spm"), "HbmTensor": ("to_spm",)}
"""Those whose names other classes have in a release."""


class Way(NamedTuple):
    releases: Releases
    names: str
    """The methods and types that only these releases have."""
    advice: str
    """How they do the job."""


def _from(first: Sdk, names: str, advice: str, way_round: str) -> tuple[Way, ...]:
    """A job that earlier releases have no step for."""
    return Way(until(Sdk(0, first.minor - 1)), "", way_round), Way(since(first), names, advice)


def _addressed(step: str) -> tuple[Way, ...]:
    return (
        Way(until(V0_5), f"{step}_at", ""),
        Way(since(V0_6), "", f"write `{step}` with no address, since the compiler places every tensor"),
    )


def _asymmetric(unit: str) -> tuple[Way, ...]:
    old, new = f"parallel_copy_{unit}_slice", f"asymmetric_{unit}_slice"
    return (
        Way(until(V0_7), old, f"write `ctx.sub.{old}(x.view(), &indices)`"),
        Way(since(V0_8), new, f"write `x.{new}::<Axis, Element>(&mut device.sub, &indices)`"),
    )


ADDRESSED = ("to_dm", "to_hbm", "to_dm_pcopy", "dma_gather_scaled", "to_trf", "to_vrf", "commit")
"""The steps that had a twin, ending in `_at`, which took an address."""

_JOBS: tuple[tuple[Way, ...], ...] = (
    (
        Way(until(V0_7), "Context", "write `ctx: &mut Context`"),
        Way(since(V0_8), "Device", "write `device: &mut Device`"),
    ),
    (
        Way(
            until(V0_8),
            "dma_gather_scaled dma_gather_unscaled",
            "write `table.dma_gather_scaled(&offsets)`, or `dma_gather_unscaled(&rows)` for row numbers",
        ),
        Way(
            since(V0_9),
            "gather",
            "write `table.gather::<Indexed, Payload>().by_byte_offsets(&offsets).to_dm(dma)`, with "
            "`by_positions::<Domain>(&rows)` for row numbers in the scratchpad",
        ),
    ),
    (
        Way(until(V0_8), "dma_scatter", "write `rows.dma_scatter::<Key, _, _>(&offsets, &mut table)`"),
        Way(
            since(V0_9),
            "scatter",
            "write `table.view_mut().scatter::<Indexed, Payload>().by_byte_offsets(offsets.view())"
            ".from_dm(dma, rows)`",
        ),
    ),
    (
        Way(until(V0_6), "dm_cluster_shuffle", "write `x.view().dm_cluster_shuffle::<2>(dma, &[1, 0])`"),
        Way(Releases(V0_7, V0_7), "dm_cluster_swap", "write `x.view().dm_cluster_swap(dma)`"),
        Way(
            since(V0_8),
            "cluster_swap",
            "write `x.cluster_swap().to_dm(dma)`, or move a `cluster_tile` with `to_dm_view`",
        ),
    ),
    (
        Way(until(V0_7), "dm_chip_shuffle", "write `x.view().dm_chip_shuffle(dma, &sources)`"),
        Way(since(V0_8), "chip_shuffle", "write `x.chip_shuffle(sources).to_dm(dma)`"),
    ),
    _asymmetric("cluster"),
    _asymmetric("chip"),
    _from(
        V0_8,
        "chip_slice cluster_slice",
        "",
        "pick with `ctx.sub.parallel_copy_chip_slice` or `parallel_copy_cluster_slice`",
    ),
    (
        Way(until(V0_6), "to_dm_pcopy to_dm_view_pcopy", ""),
        Way(since(V0_7), "", "copy with `to_dm` or `to_dm_view` on the DMA, or with a pass on Sub"),
    ),
    _from(
        V0_8,
        "DmTensor.to_spm SpmTensor.to_dm",
        "",
        "give `dma_gather_unscaled` its index in DM, and scatter by byte offsets",
    ),
    _from(V0_9, "HbmScalar.to_spm", "", "make the number a constant, with a kernel for each value"),
    _from(
        V0_7,
        "fetch_chip_lift fetch_cluster_lift fetch_slice_lift",
        "",
        "load each unit's own part with `to_dm`, or move it there with `switch`",
    ),
    _from(V0_7, "VrfTensor.reshape", "", "load the operand with the stream's own mappings"),
    _from(V0_6, "pad unpad", "", "declare the tensor with that padding, and take a `tile` of it"),
    _from(V0_6, "vector_reinterpret", "", "keep the stream in one type"),
    _from(V0_5, "memset", "", "load the constant from HBM"),
    *map(_addressed, ADDRESSED),
    (
        Way(until(V0_5), "from_addr", "write `unsafe { Tensor::from_addr(address) }`"),
        Way(since(V0_6), "HbmTensor.new TrfTensor.new VrfTensor.new", "write `new()` with no address"),
    ),
    (
        Way(until(V0_4), "", "write `unsafe { DmTensor::from_addr(address) }`"),
        Way(since(V0_5), "DmTensor.new", ""),
    ),
    (
        Way(
            until(V0_5), "InputCmp InputCmpI32 InputCmpF32", "write `InputCmp::I32(InputCmpI32::Less { .. })`"
        ),
        Way(since(V0_6), "Cmp", "write `Cmp::Less(0)` and the like"),
    ),
    (
        Way(
            until(V0_5),
            "TagFilter BinaryOperandTag TernaryOperandTag BranchOperands VeRhs",
            "write `(operand, GroupId::One)`, which tests only the tag's top bit",
        ),
        Way(since(V0_6), "Branched TagGuard", "write the bare operand, or `Branched::imm(guard, value)`"),
    ),
    (
        Way(until(V0_5), "Activation", "write `commit_cast::<bf16>(Activation::Relu)`"),
        Way(since(V0_6), "", "write `commit_cast::<bf16>()` or `commit_cast_relu::<bf16>()`"),
    ),
)
_WAYS = {name: (way, job) for job in _JOBS for way in job for name in way.names.split()}


class Misspelling(NamedTuple):
    message: str
    releases: Releases
    """Those that do spell it so."""


def misspelt(owner: str, name: str, sdk: Sdk) -> Misspelling | None:
    """Why a release has no such type, or no such method of the language's class `owner`."""
    if found := _WAYS.get(f"{owner}.{name}") or _WAYS.get(name):
        releases, advice = found[0].releases, next(way.advice for way in found[1] if sdk in way.releases)
    else:
        listed = forms(owner, name)
        releases = Releases(
            *(pick(each.releases[at] for each in listed) for at, pick in enumerate((min, max)))
        )
        advice = "use a release that has it"
    if sdk in releases:
        return None
    return Misspelling(f"SDK {sdk} has no `{name}`, which belongs to {releases}; {advice}", releases)


def miscounted(owner: str, name: str, count: int, sdk: Sdk) -> Misspelling | None:
    """Why a release does not take so many type arguments, if another one does."""
    wanted = form(owner, name, sdk)
    written = next((each for each in forms(owner, name) if len(each.types.split()) == count), None)
    if not wanted or not written or len(wanted.types.split()) == count:
        return None
    types = ", ".join(each.title().replace("_", "") or "_" for each in wanted.types.split())
    return Misspelling(
        f"SDK {sdk} writes `{name}::<{types}>`; these {count} type arguments belong to {written.releases}",
        written.releases,
    )


def unreleased(name: str) -> str:
    return f"`{name}` is on the vendor's development line, and in no released SDK up to {NEWEST}"
