"""Where the emulator is known to differ from the vendor's examples at v0.6.0, or cannot be compared."""

from __future__ import annotations

from collections.abc import Collection, Mapping

EXPECTED = {
    "other_reason": (
        "negative::contract_outer_assertions::trf_size::invalid_to_trf_full",
        "negative::switch_assertions::broadcast1::invalid_slice2_mismatch",
        "negative::switch_assertions::broadcast1::invalid_broadcast_axes_not_new",
        "negative::switch_assertions::broadcast01::invalid_time_size",
        "negative::switch_assertions::broadcast01::invalid_slice_axes_in_broadcast",
        "negative::switch_assertions::broadcast01::invalid_time_axes_in_broadcast",
        "negative::switch_assertions::broadcast01::invalid_out_time",
        "negative::switch_assertions::inter_transpose::invalid_slice2_mismatch",
        "negative::switch_assertions::inter_transpose::invalid_slice0_mismatch",
    ),
    "compiler_only": (
        "negative::memset::memset_missing_const_bf16",
        "negative::runtime_if_scalar::runtime_if_scalar_immediate",
        "negative::runtime_panic::runtime_panic",
        "negative::scalar_cast_diag::scalar_cast_missing_const",
    ),
    "disagrees": ("vector_engine::reduce::ve_intra_slice_reduce_split_time_packet",),
    "no_output": (
        "contract_outer_assertions::trf_mapping::valid_mapping",
        "contract_outer_assertions::trf_mapping::valid_unit_time_lane",
        "contract_outer_assertions::trf_size::valid_to_trf_full",
        "tile::tile_with_larger_than_one_2",
        "tile::dm_inner_digit::tile_packed_inner_digit_to_dm",
        "to_vrf_assertions::to_vrf_at_capacity",
    ),
}
"""The functions that have each kind of difference."""


def surprises(found: Mapping[str, str], names: Collection[str]) -> list[str]:
    """A line for each of these functions whose difference, or lack of one, is not the one expected."""
    expected = {name: kind for kind, listed in EXPECTED.items() for name in listed}
    return [
        f"{name}: {found.get(name, 'no difference')}, where {expected.get(name, 'no difference')} is expected"
        for name in names
        if found.get(name) != expected.get(name)
    ]
