"""Cuts a program into stretches in which no slice needs another's work, and gives each buffer its place.

In such a stretch a thread takes one slice through every instruction before it starts the next, so data stays
in its cache. A buffer that lives and dies inside one needs only a slice's worth of memory for each thread.
"""

from __future__ import annotations

from collections import Counter, defaultdict

from rngd_jit.isa.instructions import Instruction, Memset, Pass, Transfer
from rngd_jit.isa.memory import NETWORKED, Buffer, Memory, View
from rngd_jit.isa.overlap import overlaps
from rngd_jit.isa.program import Program
from rngd_jit.isa.stages import Switch
from rngd_jit.isa.vector import InterSliceReduce
from rngd_jit.machine import records
from rngd_jit.machine.deferring import deferred, even_pitch
from rngd_jit.machine.places import Place, Stored, aligned, stored_bits, zero_box
from rngd_jit.mapping import Level, live_count, live_mask
from rngd_jit.mapping.terms import Padding, has_padding

MAX_TILES = 16
"""Tiles of one HBM tensor that a stretch compares with each other before it gives up and ends."""
COLD_BYTES = 16 << 20
"""A buffer this large is taken not to stay in the host's caches from one stretch to the next."""

_SPACES = {Memory.DM: records.DM, Memory.TRF: records.TRF, Memory.VRF: records.VRF, Memory.SPM: records.SPM}


def remote_reads(instruction: Instruction) -> list[Buffer]:
    """The on-chip buffers that it reads across slices."""
    views: tuple[View, ...] = ()
    if isinstance(instruction, Transfer) and instruction.kind in ("copy", "gather", "to_spm"):
        views = instruction.reads
    elif isinstance(instruction, Transfer) and instruction.index:
        views = (instruction.index.view,)
    elif isinstance(instruction, Pass) and instruction.stage(Switch) is not None:
        views = instruction.sources
    if isinstance(instruction, Pass):
        views += instruction.operands  # of which only a ring's shared weights are in such a memory
    return [view.buffer for view in views if view.buffer.memory in NETWORKED]


def zeroed(instruction: Instruction) -> bool:
    """Whether its target has padding that is declared zero, and so is filled before the cells are written."""
    return instruction.kind != "scatter" and has_padding(instruction.writes[0].terms, Padding.Zero)


def _on_cache_lines(starts: set[int]) -> dict[int, int]:
    """Moves each start up to one of the host's cache lines, and all above it as far, so none comes nearer."""
    moved, found = 0, {}
    for start in sorted(starts):
        found[start] = aligned(start + moved)
        moved = found[start] - start
    return found


class _Stretch:
    def __init__(self, program: Program, written: set[Buffer]) -> None:
        self.program, self.written = program, written
        self.instructions: list[Instruction] = []
        self.changed: set[Buffer] = set()
        self.read_remotely: set[Buffer] = set()
        self.hbm: defaultdict[Buffer, list[tuple[View, bool]]] = defaultdict(list)

    def admits(self, instruction: Instruction) -> bool:
        if self.instructions and "scatter" in (instruction.kind, self.instructions[-1].kind):
            return False
        remote = remote_reads(instruction)
        if not self.changed.isdisjoint(remote) or len(self.read_remotely) > MAX_TILES:
            return False
        # Even a buffer that it only reads may be new, and so be poisoned here.
        touched = [b for b in instruction.buffers if b.memory in NETWORKED and b not in remote]
        touched += [view.buffer for view in instruction.writes if view.buffer in remote]
        if any(self._share_bytes(a, b) for a in touched for b in self.read_remotely):
            return False
        return not any(
            len(earlier := self.hbm[view.buffer]) >= MAX_TILES
            or any((writes or wrote) and overlaps(view, other) for other, wrote in earlier)
            for view, writes in self._hbm_views(instruction)
        )

    def add(self, instruction: Instruction, fresh: list[Buffer]) -> None:
        self.instructions.append(instruction)
        self.changed.update(fresh, (view.buffer for view in instruction.writes))
        self.read_remotely.update(remote_reads(instruction))
        for view, writes in self._hbm_views(instruction):
            self.hbm[view.buffer].append((view, writes))

    def _hbm_views(self, instruction: Instruction) -> list[tuple[View, bool]]:
        views = [(view, False) for view in instruction.reads] + [(view, True) for view in instruction.writes]
        return [
            pair for pair in views if pair[0].buffer.memory is Memory.HBM and pair[0].buffer in self.written
        ]

    def _share_bytes(self, a: Buffer, b: Buffer) -> bool:
        at = self.program.addresses
        return a.memory is b.memory and at[a] < at[b] + b.nbytes and at[b] < at[a] + a.nbytes


class Plan:
    def __init__(self, program: Program, fuse: bool) -> None:
        self.program = program
        widened = {
            view.buffer.memory for each in program for view in each.writes if view.dtype.in_stream_only
        }
        self._widths = {memory: 2 if memory in widened else 1 for memory in Memory}
        """The host's bytes for each of a memory's. It needs two only if it holds i5 or i9."""
        self.fresh: dict[Instruction, list[Buffer]] = {}
        """The buffers that each instruction is the first to use."""
        self.units: dict[Buffer, int] = {}
        """The slices, or chips, in which anything uses each buffer."""
        self.arguments = {
            parameter.view.buffer: parameter.view.units for parameter in program.trace.parameters
        }
        self.units.update(self.arguments)
        work: list[Instruction] = [each for each in program if isinstance(each, Transfer | Pass | Memset)]
        self._groups, self._relayed = (
            deferred(work, self.arguments, remote_reads) if fuse else ([[each] for each in work], set())
        )
        self.work = [each for group in self._groups for each in group]
        """Setup and syncs change no value."""
        for instruction in self.work:
            self.fresh[instruction] = []
            for view in instruction.reads + instruction.writes:
                if view in instruction.needs:
                    continue
                if view.buffer not in self.units:
                    self.fresh[instruction].append(view.buffer)
                self.units[view.buffer] = self.units.get(view.buffer, 0) | view.units
            for view in instruction.writes:
                if zeroed(instruction):
                    self.units[view.buffer] |= live_mask(zero_box(view.space.terms)) << view.shift
        self.stretches = self._cut(fuse)
        apart = [buffer for buffer in self.units if buffer.memory is Memory.HBM or buffer in self.arguments]
        self.apart = list(dict.fromkeys(apart + [view.buffer for view in program.trace.results]))
        """The buffers that each have a space to themselves: those in HBM, and arguments that stay in DM."""
        self.own_bytes = records.HEADER_BYTES
        self.shared_bytes: dict[int, int] = {}
        self.places: dict[Buffer, Place] = {}
        self.borrowed: set[Buffer] = set()
        """The DM buffers that are read in the arguments which they are loaded from."""
        self._place_apart()
        if fuse:
            self._borrow()
        self._place()

    def _cut(self, fuse: bool) -> list[list[Instruction]]:
        written = {view.buffer for instruction in self.program for view in instruction.writes}
        stretches = [_Stretch(self.program, written)]
        for group in self._groups:
            # What was put off must not be cut from its reader, if that can be helped.
            if len(group) > 1 and not stretches[-1].admits(group[-1]):
                stretches.append(_Stretch(self.program, written))
            for instruction in group:
                is_relay = any(view.buffer in self._relayed for view in instruction.reads)
                if not (is_relay or (fuse and stretches[-1].admits(instruction))):
                    stretches.append(_Stretch(self.program, written))
                stretches[-1].add(instruction, self.fresh[instruction])
        return [stretch.instructions for stretch in stretches if stretch.instructions]

    def _shared(self) -> set[Buffer]:
        """The buffers that outlive a thread's visit to a slice."""
        shared: set[Buffer] = set()
        born: dict[Buffer, int] = {}
        phase = 0
        for stretch in self.stretches:
            phase += 1
            for instruction in stretch:
                shared.update(remote_reads(instruction))
                born.update(dict.fromkeys(self.fresh[instruction], phase))
                early, before = self._read_before_the_ring(instruction), phase
                phase += self._has_barrier(instruction)
                shared.update(
                    b
                    for b in instruction.buffers
                    if b in born and born[b] != (before if b in early else phase)
                )
        return shared

    def _read_before_the_ring(self, instruction: Instruction) -> set[Buffer]:
        """What a pass has finished with when its slices first wait for each other."""
        if not isinstance(instruction, Pass) or self.reads_fresh_remotely(instruction):
            return set()
        read = {view.buffer for view in instruction.reads if view.buffer.memory is not Memory.VRF}
        return read - {instruction.target.buffer}

    def _read_at_once(self) -> set[Buffer]:
        """The buffers that some stretch both writes and reads."""
        found: set[Buffer] = set()
        for stretch in self.stretches:
            written = {view.buffer for each in stretch for view in each.writes}
            found |= written & {view.buffer for each in stretch for view in each.reads}
        return found

    def reads_fresh_remotely(self, instruction: Instruction) -> bool:
        """Whether it reads other slices' part of a buffer that nothing has written, but that is poisoned."""
        return not set(remote_reads(instruction)).isdisjoint(self.fresh[instruction])

    def _has_barrier(self, instruction: Instruction) -> bool:
        """Whether slices wait for each other in the middle of it."""
        target = instruction.writes[0]
        return (
            (isinstance(instruction, Pass) and instruction.stage(InterSliceReduce) is not None)
            or (target.buffer.memory is Memory.HBM and zeroed(instruction))
            or self.reads_fresh_remotely(instruction)
        )

    def _place_apart(self) -> None:
        topology = self.program.trace.topology
        for number, buffer in enumerate(self.apart):
            units = topology.chips if buffer.memory is Memory.HBM else topology.slices
            self.places[buffer] = Place(records.FIRST_HBM + number, 0, units * buffer.nbytes, buffer.nbytes)

    def _borrow(self) -> None:
        """A copy that never changes, of what never changes, need not be made."""
        writers = Counter(view.buffer for each in self.work for view in each.writes)
        for load in self.work:
            if not isinstance(load, Transfer) or load.kind != "load" or zeroed(load):
                continue
            source, buffer = load.source, load.target.buffer
            if source.buffer not in self.arguments or writers[source.buffer] or writers[buffer] > 1:
                continue
            if (
                buffer in self.fresh[load]
                and not self.needs_poison(load, buffer)
                and (pitch := even_pitch(load))
            ):
                whole = self.places[source.buffer]
                start = source.shift * whole.pitch + source.dtype.nbytes(source.offset)
                nbytes = buffer.nbytes + pitch * (self.units[buffer].bit_length() - 1)
                self.places[buffer] = Place(whole.space, start, min(nbytes, whole.nbytes - start), pitch)
                self.borrowed.add(buffer)

    def _place(self) -> None:
        relayed = self._relayed - self.borrowed
        self.places |= {buffer: Place(records.OWN, self.own_bytes, buffer.nbytes) for buffer in relayed}
        self.own_bytes += aligned(max((buffer.nbytes for buffer in relayed), default=0))
        shared, read_at_once = self._shared(), self._read_at_once()
        for memory, space in _SPACES.items():
            width = self._widths[memory]
            buffers = [
                buffer for buffer in self.units if buffer.memory is memory and buffer not in self.places
            ]
            lines = _on_cache_lines({self.program.addresses[buffer] * width for buffer in buffers})
            starts = {buffer: lines[self.program.addresses[buffer] * width] for buffer in buffers}
            ends = {buffer: starts[buffer] + buffer.nbytes * width for buffer in buffers}
            # An odd number of cache lines, since a power of two puts every slice in the same cache sets.
            pitch = aligned(max((ends[b] for b in buffers if b in shared), default=0)) | 64
            self.shared_bytes[space] = 0
            for buffer in buffers:
                nbytes = buffer.nbytes * width
                if buffer in shared:
                    nbytes += pitch * (self.units[buffer].bit_length() - 1)
                    is_large = buffer.nbytes * self.units[buffer].bit_count() >= COLD_BYTES
                    is_cold = is_large and buffer not in read_at_once
                    self.places[buffer] = Place(space, starts[buffer], nbytes, pitch, is_cold)
                    self.shared_bytes[space] = max(self.shared_bytes[space], starts[buffer] + nbytes)
                else:
                    self.places[buffer] = Place(records.OWN, self.own_bytes + starts[buffer], nbytes)
            self.own_bytes += aligned(max((ends[b] for b in buffers if b not in shared), default=0))

    def locate(self, view: View) -> Stored:
        levels = (Level(view.element.terms),)
        return Stored(
            self.places[view.buffer],
            stored_bits(view.dtype),
            view.space.terms,
            view.shift,
            levels,
            view.offset,
        )

    def needs_poison(self, instruction: Instruction, buffer: Buffer) -> int:
        """The bytes of each slice to poison as the buffer is allocated: none if `instruction` fills it."""
        # The host can read every chip's part of a result, whether the kernel uses that chip or not.
        in_hbm = buffer.memory is Memory.HBM
        units = (1 << self.program.trace.topology.chips) - 1 if in_hbm else self.units[buffer]
        is_partial = instruction.kind == "scatter" or bool(instruction.counts)
        for view in instruction.writes:
            if view.buffer is buffer and not is_partial and view.units == units:
                cells = view.units.bit_count() * view.dtype.elements(buffer.nbytes)
                if live_count(view.terms) == cells:
                    return 0
        return buffer.nbytes * self._widths[buffer.memory]
