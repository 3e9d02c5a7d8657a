"""Holds Rust to what a release of the SDK compiles, and names what no release has."""

from __future__ import annotations

from collections.abc import Sequence

from rngd_jit.errors import located
from rngd_jit.language.recorder import active, forbid
from rngd_jit.rust.syntax import Node
from rngd_jit.sdk.spellings import unreleased
from rngd_jit.sdk.versions import Releases

_UNRELEASED = (
    *("SpmScalar", "SpmTensorLocal", "SpmTensorLocalRef", "SpmTensorLocalMut", "PerCluster"),
    *("ClusterContext", "ClusterCoordinate", "SpmTensor::zero", "SpmTensor::from_const"),
    *("VectorCast", "VectorCastTensor", "PositionVectorCast", "FixedPackets", "TagFiltered"),
)
"""The types and functions of the vendor's development line."""
_OF_THE_HOST = {
    **dict.fromkeys(("HbmTensor::alloc", "DmTensor::alloc"), "make a tensor with `new()`"),
    **dict.fromkeys(("HostTensor", "HostBuffer", "HbmBuffer"), "take the data as an `HbmTensor` parameter"),
    "HbmScalar::from_host": "take the number as an `&HbmScalar` parameter",
    "launch": "call a plain function that takes the device",
}


def refuse_absent(path: Sequence[str], node: Node) -> None:
    """Says why, if a path names something of the SDK's that no kernel can use."""
    for name in (*path, "::".join(path[-2:])):
        if name in _UNRELEASED:
            raise node.error(unreleased(name))
        if name in _OF_THE_HOST:
            raise node.error(f"`{name}` is for host code; in a device function, {_OF_THE_HOST[name]}")


def applies(releases: Releases) -> bool:
    """Whether the kernel that is being traced is written for one of them."""
    recorder = active()
    return recorder is not None and recorder.sdk in releases


def hold(message: str, releases: Releases, node: Node) -> None:
    """`forbid`, at a node. A signature is first read before the trace, and is held when it is read again."""
    if active():
        with located(node.location):
            forbid(message, releases)
