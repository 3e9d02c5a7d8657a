"""Each step's signature in each release of the SDK. The Rust reader and the writer both go by it."""

from __future__ import annotations

from typing import NamedTuple

from rngd_jit.sdk.versions import EVERY, V0_5, V0_6, V0_7, V0_8, V0_9, V0_10, Releases, Sdk, since, until

_PLAIN = "op mode config operand operands group0 group1 int_width zero_point"
_BEFORE_0_4 = Releases(Sdk(0, 3), Sdk(0, 3))


class Call(NamedTuple):
    """One form of a method. Its words are the language's names for the step's parameters."""

    name: str
    """With the language's class in front, where the classes differ."""
    types: str = ""
    """The type arguments. `_` is one that Rust infers, and `_name` one that the language has no use for."""
    values: str = _PLAIN
    """The arguments, each left out if the step has none of that name. A tensor or a list is passed as
    `&name`, `&mut:name`, `view:name`, `view_mut:name` or `move:name`. `sub_on_main` is the Sub context, in a
    pass on Main alone."""
    on: str = ""
    """For a tensor's method, the receivers that have it: the tensor by reference (`&`), the tensor by value
    (`move`), its `view` and its `view_mut`."""
    releases: Releases = EVERY
    renamed: str = ""
    """Its name in these releases, if that is not the language's."""


_VIEWS = "view view_mut"
_CALLS = (
    Call("view", on="&"),
    Call("view_mut", on="&mut"),
    Call("HbmTensor.new", releases=since(V0_6)),
    Call("DmTensor.new", releases=since(V0_5)),
    *(Call(f"{each}Tensor.new", releases=Releases(V0_6, V0_9)) for each in ("Trf", "Vrf")),
    *(Call(f"{each}Tensor.new", releases=since(V0_10), renamed="zero") for each in ("Trf", "Vrf")),
    # Views
    Call("tile", "index length element", "start", _VIEWS),
    Call("chip_tile", "index length chip", "start", _VIEWS),
    Call("cluster_tile", "index length cluster", "start", _VIEWS),
    Call("slice_tile", "index length slice", "start", "view", until(V0_7)),
    Call("slice_tile", "index length slice", "start", _VIEWS, since(V0_8)),
    Call("HbmTensor.reshape", "chip element", on=f"move {_VIEWS}"),
    Call("DmTensor.reshape", "chip cluster slice element", on=f"move {_VIEWS}"),
    Call("VrfTensor.reshape", "chip cluster slice element", on="move", releases=since(V0_7)),
    Call("pad", "element", on="view", releases=since(V0_6)),
    Call("unpad", "element", on="view", releases=since(V0_6)),
    # Moves
    Call("HbmTensor.to_dm", "cluster slice element", "ctx", "& view"),
    Call("HbmTensor.to_hbm", "_ element", "ctx", "&"),
    Call("DmTensor.to_dm", "slice element", "ctx", "&", until(V0_7)),
    Call("DmTensor.to_dm", "chip cluster slice element", "ctx", "&", since(V0_8)),
    Call("DmTensor.to_hbm", "element", "ctx", "&"),
    Call("to_dm_view", values="ctx view_mut:target", on="view"),
    Call("to_hbm_view", values="ctx view_mut:target", on="view"),
    Call("memset", values="value ctx", on="view_mut", releases=since(V0_5)),
    Call("to_dm_pcopy", "slice element", "ctx", "&", until(V0_6)),
    Call("to_dm_view_pcopy", "", "ctx view_mut:target", "view", until(V0_6)),
    Call("HbmScalar.to_spm", values="ctx", on="&", releases=since(V0_9)),
    Call("DmTensor.to_spm", "pe element", "ctx", "&", Releases(V0_8, V0_8)),
    Call("DmTensor.to_spm", "pe element", "ctx", "& view", since(V0_9)),
    Call("SpmTensor.to_dm", "slice element", "ctx", "&", since(V0_8)),
    # Gathers and scatters
    Call("gather", "indexed payload", on="&", releases=since(V0_9)),
    Call("scatter", "indexed payload", on="view_mut", releases=since(V0_9)),
    Call("GatherPlan.by_byte_offsets", "domain", "&index", releases=since(V0_9)),
    Call("ScatterPlan.by_byte_offsets", "domain", "view:index", releases=since(V0_9)),
    Call("by_positions", "domain", "&index", releases=since(V0_9)),
    Call("sparse_prefix", values="valid_length", releases=since(V0_9)),
    Call("GatherPlan.to_dm", "cluster slice element", "ctx", releases=since(V0_9)),
    Call("from_dm", "_ _ _", "ctx move:updates", releases=since(V0_9)),
    Call("from_dm_view", "_ _ _", "ctx view:updates", releases=since(V0_9)),
    Call("dma_gather_scaled", "cluster slice element _", "&index", "&", until(V0_8)),
    Call("dma_gather_unscaled", "_ _ _ cluster slice element", "&index", "&", until(V0_8)),
    Call("dma_scatter", "key _ _", "&index &mut:output", "&", until(V0_8)),
    # Between chips and clusters
    Call("chip_shuffle", "", "shuffle_pattern", "& view", since(V0_8)),
    Call("cluster_swap", on="& view", releases=since(V0_8)),
    Call("chip_slice", "axis element", "indices", "& view", since(V0_8)),
    Call("cluster_slice", "axis element", "indices", "& view", since(V0_8)),
    Call("DmRedistributeView.to_dm", "element", "ctx", releases=since(V0_8)),
    Call("asymmetric_chip_slice", "axis element", "ctx &slice_indices", "&", since(V0_8)),
    Call("asymmetric_cluster_slice", "axis element", "ctx &slice_indices", "&", since(V0_8)),
    Call("hbm_chip_shuffle", "", "ctx &shuffle_pattern", "view"),
    Call("dm_cluster_swap", "", "ctx", "view", Releases(V0_7, V0_7)),
    Call("dm_chip_shuffle", "", "ctx &shuffle_pattern", "view", until(V0_7)),
    Call("dm_cluster_shuffle", "_count", "ctx &shuffle_pattern", "view", until(V0_6)),
    *(
        Call(name, "_count axis sliced element _ _ _ _ _", "view:tensor &slice_indices", "", until(V0_7))
        for name in ("parallel_copy_cluster_slice", "parallel_copy_chip_slice")
    ),
    # A pass
    Call("begin", values="view:tensor"),
    Call("begin_interleaved", "axis _ _ _ _ _", "view:lhs view:rhs"),
    Call("fetch", "time packet"),
    *(
        Call(f"fetch_{each}_lift", f"{each} time", releases=since(V0_7))
        for each in ("chip", "cluster", "slice")
    ),
    Call("fetch_table_lookup", "dtype"),
    Call("fetch_cast", "dtype"),
    Call("fetch_zero_point_sub", "dtype"),
    Call("switch", "slice time"),
    Call("collect", "time packet"),
    Call("to_trf", "lane element", releases=until(V0_9)),
    Call("to_trf", "lane element", "sub_on_main", releases=since(V0_10)),
    Call("to_vrf", "element", releases=until(V0_6)),
    Call("to_vrf", "element", "sub_on_main", releases=since(V0_7)),
    Call("contract_outer", "time packet _ _ _", "&trf"),
    Call("contract_outer", "time packet _ _", "&trf", releases=_BEFORE_0_4),
    Call("contract_packet", "packet"),
    Call("contract_time", "time"),
    Call("contract_lane", "time packet"),
    Call("vector_intra_slice_unzip", "axis _tile_time time", releases=until(V0_7)),
    Call("vector_intra_slice_unzip", "axis time", releases=since(V0_8)),
    Call("vector_narrow_split", "time packet"),
    Call("vector_narrow_trim", "packet"),
    Call("vector_widen_concat", "time packet"),
    Call("vector_widen_pad", "packet"),
    Call("vector_intra_slice_reduce", "axis time packet"),
    Call("vector_inter_slice_reduce", "slice time"),
    Call("vector_reinterpret", "dtype", releases=since(V0_6)),
    Call("cast", "dtype packet"),
    Call("transpose", "time packet"),
    Call("commit_trim", "packet"),
    Call("commit_cast", "dtype"),
    Call("commit_cast_relu", "dtype"),
    Call("commit", "element"),
    Call("commit_view", "_element", "view_mut:target", releases=until(V0_7)),
    Call("commit_view", "_ _element", "view_mut:target", releases=since(V0_8)),
)

_FORMS: dict[str, list[Call]] = {}
for _call in _CALLS:
    _FORMS.setdefault(_call.name, []).append(_call)


def forms(owner: str, method: str) -> list[Call]:
    """Those of a method of the language's class `owner`, oldest first. One that is not listed has no type
    arguments, and is the same in every release."""
    return _FORMS.get(f"{owner}.{method}") or _FORMS.get(method) or [Call(method)]


def form(owner: str, method: str, sdk: Sdk) -> Call | None:
    return next((each for each in forms(owner, method) if sdk in each.releases), None)


def is_listed(method: str) -> bool:
    return method in _FORMS
