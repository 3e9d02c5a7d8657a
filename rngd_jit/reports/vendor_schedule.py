"""A profile in the fields of the vendor compiler's schedule file, as SDK 0.5.1 writes them."""

from __future__ import annotations

from typing import Any

from rngd_jit import chip
from rngd_jit.analysis.profile import Analysis
from rngd_jit.isa.instructions import Instruction
from rngd_jit.isa.memory import Buffer, Memory, View
from rngd_jit.timing import Span

_SLICES = max(chip.PE_COUNTS) * chip.SLICES_PER_PE
"""The file counts a slice's bytes and addresses once for each slice of a chip, live or not."""
_PAGE_BYTES = 16 << 20
_CONTEXTS = {"dma": "DmaEngine", "sub": "SubContext", "main": "MainContext", "vector": "VectorEngine"}
_BUFFER_TYPES = {Memory.DM: "Sram", Memory.TRF: "Trf", Memory.VRF: "Vrf"}


def _type(span: Span) -> str:
    if span.kind == "sync":
        return "Core"
    if span.queue == "dma":
        return "DmaStore" if span.kind in ("store", "scatter") else "DmaLoad"
    return span.queue.capitalize()


def _instruction(step: Instruction, span: Span, indices: dict[Buffer, int]) -> dict[str, Any]:
    def tensors(views: tuple[View, ...]) -> list[int]:
        return list(dict.fromkeys(indices[view.buffer] for view in views if view.buffer in indices))

    share = min(1.0, span.bounds[span.limit] / span.cycles)
    return {
        "index": str(span.position),
        "history": {},
        "tpe": _type(span),
        "contexts": ["PeCore"] if span.kind == "sync" else [_CONTEXTS[queue] for queue in span.queues],
        "lifetime": {"begin": span.begin, "end": span.end},
        "input_tensors": tensors(step.reads),
        "output_tensors": tensors(step.writes),
        "description": f"--> {step.location}:1\n\n{step.location.text}",
        "util": {"total_util": share, "base_util": share, "efficiency": 1.0},
    }


def _tensor(index: int, buffer: Buffer, address: int, begin: int, end: int) -> dict[str, Any]:
    first, size = address * _SLICES, buffer.nbytes * _SLICES
    pages = range(first // _PAGE_BYTES, (first + size - 1) // _PAGE_BYTES + 1)
    return {
        "name": buffer.name,
        "index": str(index),
        "buffer_type": _BUFFER_TYPES[buffer.memory],
        "lifetime": {"begin": begin, "end": end, "block_begin": begin, "block_end": end},
        "address": first,
        "size": size,
        "physical_pages": list(pages) if buffer.memory is Memory.DM else [],
        "shape": buffer.label,
        "fingerprint": None,
    }


def schedule(profile: Analysis) -> dict[str, Any]:
    program, lives = profile.program, profile.lifetimes(range(len(profile.timing.clusters)))
    indices = {buffer: index for index, buffer in enumerate(lives)}
    return {
        "title": "Schedule",
        "total_memory": chip.DM_BYTES * _SLICES,
        "page_size": _PAGE_BYTES,
        "instructions": [
            _instruction(program.instructions[span.position], span, indices) for span in profile.spans
        ],
        "tensors": [_tensor(indices[b], b, program.addresses[b], *life) for b, life in lives.items()],
    }
