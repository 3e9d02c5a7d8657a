"""What must pass between one instruction's end and the start of another that depends on it."""

from __future__ import annotations

from collections.abc import Iterable

from rngd_jit import chip
from rngd_jit.isa.instructions import Instruction, Pass, Transfer
from rngd_jit.isa.memory import Buffer, Memory, View
from rngd_jit.mapping.terms import Padding, Terms, cached, has_padding
from rngd_jit.timing.models import COMPILER, Model
from rngd_jit.timing.work import Cost

_MOST_ADDRESSES = chip.SPM_INDEX_BYTES // chip.FLIT_BYTES
"""Each waits in the scratchpad, where a schedule gives it 32 B."""


def needs_sync(writer: Instruction, cost: Cost) -> bool:
    """Whether clusters must meet before any uses what an instruction wrote."""
    return cost.joint or writer.writes[0].buffer.memory is Memory.HBM


def needs_data(earlier: Instruction, later: Instruction) -> bool:
    """Whether one instruction reads a buffer that the other wrote. Any other wait is for memory."""
    written = earlier.writes[0].buffer
    for view in later.reads:  # noqa: SIM110, a generator takes twice as long
        if view.buffer is written:
            return True
    return False


def setting_cycles(instruction: Instruction, model: Model) -> int:
    """To load a pass's settings. That is done ahead, and costs nothing, unless it waits for an address."""
    return model.main_setting_cycles if instruction.queue == "main" else model.sub_setting_cycles


def addressing_cycles(instructions: Iterable[Instruction], first: Cost, model: Model) -> int:
    """From a kernel's first command until its second can be issued.

    The compiler fills the first one's time with the addresses of fixed tiles: one to read, two to write.
    """
    most, count = min(first.cycles // COMPILER.address_cycles, _MOST_ADDRESSES), 0
    for instruction in instructions:
        count += sum(_is_tile(view) and not view.moves for view in instruction.reads + 2 * instruction.writes)
        if count >= most:
            break
    return min(count, most) * model.address_cycles


def _waits_for_an_address(later: Pass, written: Buffer) -> bool:
    """A tile's address is worked out once its tensor is written, but as a round starts if a loop fills it."""
    if later.target.buffer is written and not later.target.moves and _is_tile(later.target):
        return True
    return any(view.buffer is written and _is_tile(view) for view in later.sources)


def _is_tile(view: View) -> bool:
    return view.start != 0 or _hides_cells(view.element.terms)


@cached
def _hides_cells(terms: Terms) -> bool:
    return has_padding(terms, Padding.Bottom)


def handover(writer: Instruction, cost: Cost, later: Instruction, model: Model) -> int:
    """In cycles. `cost` is the writer's."""
    written = writer.writes[0].buffer
    cycles = model.reload_sync_cycles if needs_sync(writer, cost) and needs_data(writer, later) else 0
    if type(later) is Transfer and later.index:
        if later.index.view.buffer is written and written.memory is Memory.SPM:
            cycles += max(0, model.index_wait_cycles - cost.cycles)  # that wait includes the staging
    elif type(later) is Pass and _waits_for_an_address(later, written):
        cycles += setting_cycles(later, model)
        if later.queue == "main" and later.operands:  # Sub's next settings are loaded in between
            cycles += model.sub_setting_cycles
    return cycles
