"""Holds Rust to what a release of the SDK compiles, and names what no release has."""

from __future__ import annotations

from rngd_jit.errors import located
from rngd_jit.language.recorder import active, forbid
from rngd_jit.rust.syntax import Node
from rngd_jit.sdk.versions import Releases


def applies(releases: Releases) -> bool:
    """Whether the kernel that is being traced is written for one of them."""
    recorder = active()
    return recorder is not None and recorder.sdk in releases


def hold(message: str, releases: Releases, node: Node) -> None:
    """`forbid`, at a node. A signature is first read before the trace, and is held when it is read again."""
    if active():
        with located(node.location):
            forbid(message, releases)
