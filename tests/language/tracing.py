"""Traces a few lines as a kernel on one PE, every slice holding the same mappings."""

import warnings

import pytest

from rngd_jit import Context, DmTensor, axes, device, m

(S,) = axes(S=64)


def traced(body, **topology):
    """The instructions that `body(ctx)` issues, in source order, less setup and the final sync."""

    @device(**(topology or {"chip": 1, "pe": 1}))
    def kernel(ctx: Context):
        body(ctx)

    with warnings.catch_warnings():  # a few lines need not come to anything
        warnings.filterwarnings("ignore", "this pass stops at|the result of .* is dropped")
        return [each for each in kernel.trace().trace.instructions[:-1] if each.kind != "setup"]


def refused(body, error, *phrases):
    """Checks that `body(ctx)` raises `error` at a line of a test, with each phrase in its message."""
    with pytest.raises(error) as caught:
        traced(body)
    for phrase in phrases:
        assert phrase in caught.value.message
    assert "test_" in caught.value.location.file or caught.value.location.file == __file__
    return caught.value


def dm(dtype, element, slice=S):
    return DmTensor.new(dtype, m[1], slice, element)


def flits(queue, dtype, time, packet, slice=S):
    """A collected stream over a new tensor that is laid out as it is read."""
    return queue.begin(dm(dtype, m[time, packet], slice)).fetch(time, packet).collect()


def loops(nest):
    return [(loop.trips, loop.stride) for loop in nest.loops]
