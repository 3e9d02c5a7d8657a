"""What the user is told when a memory is too small."""

from __future__ import annotations

from collections.abc import Sequence

from rngd_jit.compiler.lifetimes import Lifetime, peak
from rngd_jit.errors import CapacityError
from rngd_jit.isa.instructions import Instruction
from rngd_jit.isa.memory import Memory

MOST_LISTED = 16


def capacity_error(
    memory: Memory, lives: Sequence[Lifetime], alignment: int, order: Sequence[Instruction]
) -> CapacityError:
    """Lists what is live where the memory is fullest, largest first, and blames the instruction there."""
    total, position = peak(lives, alignment)
    live = [life for life in lives if life.first <= position <= life.last]
    live.sort(key=lambda life: -life.buffer.nbytes)
    listed, rest = live[:MOST_LISTED], live[MOST_LISTED:]
    sizes = [life.size(alignment) for life in listed]
    rows = [_row(life, alignment, order) for life in listed]
    if rest:
        sizes.append(total - sum(sizes))
        rows.append(f"  {sizes[-1]:>9,} B  in {len(rest):,} more")
    needed = " + ".join(f"{size:,}" for size in sizes) + (f" = {total:,}" if len(sizes) > 1 else "")
    room = f"{memory.capacity:,} B a {memory.holder}"
    if total > memory.capacity:
        problem = f"{memory.name} is too small: {needed} B are live here, against {room}"
        over = total - memory.capacity
        advice = f"Free {over:,} B: use smaller tiles, or finish with one before the next is made."
    else:
        problem = (
            f"{memory.name} is too fragmented: {needed} B are live here, of {room}, "
            "and no placement was found that keeps every tensor in one piece"
        )
        advice = "Use smaller tiles, or tiles of one size."
    return CapacityError("\n".join([f"{problem}:", *rows, advice]), order[position].location)


def _row(life: Lifetime, alignment: int, order: Sequence[Instruction]) -> str:
    buffer, size = life.buffer, life.size(alignment)
    rounded = f" ({buffer.nbytes:,} B, aligned to {alignment})" if size != buffer.nbytes else ""
    until = "the end" if life.last == len(order) - 1 else f"line {order[life.last].line}"
    return f"  {size:>9,} B  {buffer.label}{rounded}, from {buffer.location} until {until}"
