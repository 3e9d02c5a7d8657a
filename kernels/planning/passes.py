"""The passes of a contraction that need to know nothing of its plan."""

from collections.abc import Sequence
from typing import Any

from rngd_jit import (
    ClipBinaryOpF32,
    ClipBinaryOpI32,
    Context,
    DmTensor,
    DType,
    Mapping,
    TagMode,
    bf16,
    f4e2m1,
    f8e4m3,
    f32,
    i32,
    m,
    pad,
)
from rngd_jit.chip import FLIT_BYTES, LANES

from .layout import joined
from .plan import TURNED_COLUMNS, word
from .problem import axis_named

WHOLE_NUMBERS = 31
"""The `int_width` of a fixed-point number with no fraction."""


def converted(ctx: Context, tensor: DmTensor, dtype: DType) -> DmTensor:
    """In another float type, by way of f32."""
    fetched: Any = ctx.main.begin(tensor).fetch(*tensor.element.split(max(LANES, word(tensor.dtype))))
    if tensor.dtype == f4e2m1:
        fetched = fetched.fetch_table_lookup(f8e4m3)
    stream = fetched.fetch_cast(f32 if tensor.dtype.is_float else i32).collect()
    if not tensor.dtype.is_float:
        stream = stream.vector_init().vector_intra_slice_tag(TagMode.Zero)
        stream = stream.vector_fxp_to_fp(WHOLE_NUMBERS).vector_final()
    result: DmTensor = narrowed(stream, dtype).commit()
    return result


def narrowed(stream: Any, dtype: DType) -> Any:
    """A stream of eight values a flit, ready to be committed in `dtype`."""
    packet = stream.packet
    if dtype == stream.dtype:
        return stream.commit_trim(packet)
    if dtype == bf16:
        return stream.commit_trim(packet).commit_cast()
    return stream.cast(dtype).commit_trim(packet)


def turned(ctx: Context, tensor: DmTensor, sides: Sequence[Mapping], last: int) -> Any:
    """The stream of a box with these sides, ready to be committed with side `last` innermost."""
    Old, (Words, Word) = sides[-1], sides[last].split(word(tensor.dtype))
    others = joined(*(side for at, side in enumerate(sides[:-1]) if at != last))
    # Two flits to a row keep the fetch from staying on one bank.
    Strips, Strip = Old.split(2 * TURNED_COLUMNS if Old.size % (2 * TURNED_COLUMNS) == 0 else TURNED_COLUMNS)
    Pair, Columns = Strip.split(TURNED_COLUMNS)
    return (
        ctx.main.begin(tensor)
        .fetch(m[others, Strips, Words, Word, Pair], Columns)
        .collect()
        .transpose(m[others, Strips, Words, Strip], pad(Word, tensor.dtype.elements(FLIT_BYTES)))
        .commit_trim(Word)
    )


def added(ctx: Context, sums: DmTensor, earlier: DmTensor) -> Any:
    """The stream of their sum."""
    Both = axis_named("Both", 2)
    Steps, Flit = sums.element.split(LANES)
    add = ClipBinaryOpF32.Add if sums.dtype.is_float else ClipBinaryOpI32.AddFxp
    return (
        ctx.main.begin_interleaved(sums, earlier, Both)
        .fetch(m[Steps, Both], Flit)
        .collect()
        .vector_init()
        .vector_intra_slice_unzip(Both)
        .vector_clip_zip(add)
        .vector_final()
    )
