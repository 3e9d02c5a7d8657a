"""The stash: a copy of the stream that one later operation of the same pass may read."""

from __future__ import annotations

from typing import Self

from rngd_jit import chip
from rngd_jit.dtypes import f32, i32
from rngd_jit.errors import ConstraintError
from rngd_jit.isa.memory import Memory
from rngd_jit.isa.vector import (
    Convert,
    InterSliceReduce,
    IntraSliceReduce,
    Regroup,
    StashRead,
    StashWrite,
    Unzip,
    operands_of,
)
from rngd_jit.language.stream import Stream, TuTensor


class CanApplyStash(TuTensor):
    def vector_stash(self) -> Self:
        """Keeps the stream for one later operation, which names it as `Stash`. Takes 1 KiB of the VRF."""
        stream = self._stream
        check_unpaired(stream, "vector_stash")
        for stage in stream.stages:
            if isinstance(stage, StashWrite):
                raise ConstraintError(
                    f"a pass writes its stash once, and line {stage.buffer.location.line} already did; "
                    "keep the other value in the VRF with to_vrf"
                )
        buffer = stream.recorder.allocate(Memory.VRF, chip.STASH_BYTES, "stash")
        return type(self)(stream.then(StashWrite(buffer)))


def check_unpaired(stream: Stream, step: str) -> None:
    if any(isinstance(stage, Unzip) for stage in stream.stages):
        raise ConstraintError(
            f"{step} is not available in pair mode, even after the zip; commit, and do it in a second pass"
        )


def check_stash_read(stream: Stream) -> None:
    """The next operation may read the stash."""
    writes = [(at, stage) for at, stage in enumerate(stream.stages) if isinstance(stage, StashWrite)]
    if not writes:
        raise ConstraintError("Stash is read, but this pass has stashed nothing; call vector_stash first")
    ((at, write),) = writes
    since, stash = stream.stages[at:], f"the stash of line {write.buffer.location.line}"
    if any(isinstance(operand, StashRead) for operand in operands_of(since)):
        raise ConstraintError(
            f"{stash} can be read once, and this is the second read; keep the value in the VRF with to_vrf"
        )
    if any(isinstance(stage, IntraSliceReduce | InterSliceReduce) for stage in since):
        raise ConstraintError(
            f"{stash} holds the elements from before the reduction, and cannot be read after it; reduce "
            "to_vrf in one pass, and use that as an operand in a second"
        )
    # There are two ways and two types, and each of these stages goes from one to the other.
    if sum(isinstance(stage, Regroup) for stage in since) % 2:
        read = stream.packet.size
        written = chip.NARROW_WIDTH if read == chip.VECTOR_WIDTH else chip.VECTOR_WIDTH
        raise ConstraintError(
            f"{stash} is written {written}-way and read {read}-way, which can hang the card; call "
            f"vector_stash where the stream is {read}-way"
        )
    if sum(isinstance(stage, Convert) for stage in since) % 2:
        held = i32 if stream.dtype == f32 else f32
        raise ConstraintError(
            f"{stash} holds {held} and is read as {stream.dtype}; stash the stream while it is "
            f"{stream.dtype}, or bring it back to {held} first"
        )
