"""Judges whether one of the vendor's `negative` examples was refused for the fault that it was written for.

The checkout has none of the vendor compiler's diagnostics. It records each fault in a function's name, and
sometimes in a comment. The pairing of those with our messages is model-labelled.
"""

from __future__ import annotations

import enum
import re
from fnmatch import fnmatchcase


class Judgement(enum.Enum):
    same_reason = "Refused for the vendor's own reason"
    other_reason = "Refused for another reason than the one recorded, or none is known"
    compiler_only = "Accepted: they break only a rule of the vendor's compiler"
    missed = "Accepted, though they should be refused"


_SWITCH_SLICE = "the Slice of switch must be"
_SWITCH_TIME = "the time of switch must be"
_SWITCH_FIT = "of the stream's {}, which must divide"

# The end of a function's path, and what our message says if it names the same fault. The first match counts.
_FAULTS = {
    "lane_size::*": "lanes? .*1, 2, 4 or 8|1, 2, 4 or 8 lanes",
    "cpacket_mapping::*": "the packet of contract_outer",
    "time_broadcast::*": "the time of contract_outer",
    "trf_mapping::invalid_lane_mapping": "the lane of to_trf",
    "trf_mapping::invalid_mapping": "the element of to_trf",
    "invalid_lane_not_divisible_by_time": "lanes of .* do not divide",
    "invalid_lane_exceeds_time": "lanes of .* do not divide",
    "trf_size::*": "TRF.* B",
    "packet_mismatch": "the packet of collect",
    "collect_time_mismatch": "the time of collect",
    "invalid_slice?_zero": r"slice\d of a switch is a whole number",
    "invalid_time0": "time0 of a switch is a whole number",
    "invalid_slice_size": r"slice\d of a switch is a power of two",
    "invalid_dims": r"slice\d of a switch is a power of two",
    "invalid_time0_size": f"time0 of a switch is a power of two|{_SWITCH_FIT.format('time')}",
    "broadcast01::invalid_time_size": _SWITCH_FIT.format("time"),
    "invalid_broadcast_axes_not_new": "broadcasts along new digits",
    "invalid_*_axes_in_broadcast": "broadcasts along new digits",
    "invalid_slice[02]_mismatch": _SWITCH_SLICE,
    "invalid_transpose_placement": _SWITCH_SLICE,
    # An InterTranspose exchanges these two, so time1 ends in Slice and slice1 in time.
    "invalid_time1_mismatch": _SWITCH_SLICE,
    "invalid_slice1_mismatch": _SWITCH_TIME,
    "invalid_time[02]_mismatch": _SWITCH_TIME,
    "invalid_out_time": _SWITCH_TIME,
    "transpose::invalid_time_*": _SWITCH_TIME,
    "invalid_hbm_to_dm": "keep the same digits innermost",
    "invalid_gather_unscaled_index_over_spm": "SPM",
    "ve_elementwise_fxp_chain": "FxpAdd",
    "generic_device::*": "generic",
}
# The card could run these. That compiler folds fewer constants than we do; a loop's counter only warns here.
_COMPILER_ONLY = (
    "memset_missing_const_bf16",
    "runtime_if_scalar_immediate",
    "runtime_panic",
    "scalar_cast_missing_const",
)


def judge(name: str, error: str | None) -> Judgement:
    """`error` is our message for the function `name`, or None if it ran."""
    if error is None:
        excused = name.rpartition("::")[2] in _COMPILER_ONLY
        return Judgement.compiler_only if excused else Judgement.missed
    fault = next((fault for end, fault in _FAULTS.items() if fnmatchcase(name, f"*::{end}")), None)
    return Judgement.same_reason if fault and re.search(fault, error) else Judgement.other_reason
