"""This module tells a supervisor what its measuring process is running, and by when it must end."""

import math
import mmap
import struct
import time
from typing import NamedTuple

_HEADER = struct.Struct("dd?H")  # deadline, allowance, alone, length of the key
_LONGEST_KEY_BYTES = 2**16 - 1
SIZE_BYTES = _HEADER.size + _LONGEST_KEY_BYTES


class Heartbeat(NamedTuple):
    """A Heartbeat is what the process last said it was running, and whether that is overdue."""

    key: str | None  # the solution, or None during set-up
    alone: bool  # no other solution was queued, so a fault is surely this one's
    allowance_s: float
    overdue: bool


class Watchdog:
    """A Watchdog keeps the latest heartbeat in shared memory, which outlives the process.

    It is cheap enough to write before every launch.
    """

    def __init__(self, file_descriptor: int = -1) -> None:
        self._memory = mmap.mmap(file_descriptor, SIZE_BYTES)

    def expect(self, key: str | None, allowance_s: float, alone: bool = True) -> None:
        encoded = (key or "").encode()[:_LONGEST_KEY_BYTES]
        record = _HEADER.pack(time.monotonic() + allowance_s, allowance_s, alone, len(encoded))
        record += encoded
        self._memory[: len(record)] = record

    def rest(self) -> None:
        self.expect(None, math.inf)

    def read(self) -> Heartbeat:
        deadline, allowance_s, alone, length = _HEADER.unpack_from(self._memory)
        key = self._memory[_HEADER.size : _HEADER.size + length].decode(errors="replace")
        return Heartbeat(key or None, alone, allowance_s, time.monotonic() > deadline)
