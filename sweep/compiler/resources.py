"""This module reads the registers, LDS and scratch memory that a code object's functions use."""

import re
import struct
from collections.abc import Iterator
from typing import Any

import msgpack

from sweep.compiler.code import Resources

_PT_NOTE, _NT_AMDGPU_METADATA = 4, 32
_REGISTER_BYTES = 4


def _padded(size_bytes: int) -> int:
    return -(-size_bytes // 4) * 4


def _notes(elf: bytes) -> Iterator[tuple[bytes, int, bytes]]:
    """Yields the owner, type and content of each note of a little-endian ELF64 file."""
    table, entry_bytes, entries = struct.unpack_from("<32xQ14xHH", elf)
    for entry in range(entries):
        kind, at, size_bytes = struct.unpack_from("<I4xQ16xQ", elf, table + entry * entry_bytes)
        end = at + size_bytes
        while kind == _PT_NOTE and at < end:
            owner_bytes, content_bytes, note_type = struct.unpack_from("<III", elf, at)
            owner, content = at + 12, at + 12 + _padded(owner_bytes)
            yield elf[owner:content].rstrip(b"\0"), note_type, elf[content:][:content_bytes]
            at = content + _padded(content_bytes)


def _of_amd_kernel(kernel: dict[str, Any]) -> Resources:
    scratch_bytes = kernel[".private_segment_fixed_size"]
    # Spills into the accumulator registers are counted too, but cost no memory.
    spilled_bytes = min(_REGISTER_BYTES * kernel.get(".vgpr_spill_count", 0), scratch_bytes)
    lds_bytes = kernel[".group_segment_fixed_size"]
    return Resources(kernel[".vgpr_count"], lds_bytes, scratch_bytes, spilled_bytes)


def from_amd_note(code: bytes) -> dict[str, Resources]:
    return {
        kernel[".name"]: _of_amd_kernel(kernel)
        for owner, note_type, content in (_notes(code) if code.startswith(b"\x7fELF") else ())
        if (owner, note_type) == (b"AMDGPU", _NT_AMDGPU_METADATA)
        for kernel in msgpack.unpackb(content).get("amdhsa.kernels", ())
    }


def from_ptxas_log(log: str) -> dict[str, Resources]:
    def number(report: str, unit: str) -> int:
        return int(found[1]) if (found := re.search(rf"(\d+) {unit}", report)) else 0

    units = "registers", "bytes smem", "bytes stack frame", "bytes spill stores"
    _, *parts = re.split(r"Compiling entry function '([^']+)'", log)
    return {
        name: Resources(*(number(report, unit) for unit in units))
        for name, report in zip(parts[::2], parts[1::2], strict=True)
    }
