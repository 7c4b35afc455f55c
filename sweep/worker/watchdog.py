"""This module tells a supervisor what its measuring process is running, and by when it must end."""

import math
import mmap
import struct
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from sweep.core.trials import Status
from sweep.messages import Fault

_HEADER = struct.Struct("ddq?H")  # deadline, allowance, index, alone, length of the key
_NO_INDEX = -(2**63)
_LOADING = "\0"  # begins a message that stands in place of a key
_LONGEST_KEY_BYTES = 2**16 - 1
SIZE_BYTES = _HEADER.size + _LONGEST_KEY_BYTES


class Heartbeat(NamedTuple):
    """A Heartbeat is what the process last said it was running, and whether that is overdue."""

    key: str | None  # the solution, or None during set-up
    alone: bool  # no other solution was queued, so a fault is surely this one's
    allowance_s: float
    overdue: bool
    solution_index: int | None

    def blame(self, status: Status, reason: str) -> Fault:
        if self.key and self.key.startswith(_LOADING):
            return Fault(status, reason, loading=self.key.removeprefix(_LOADING))
        return Fault(status, reason, self.key, self.alone, suspect_index=self.solution_index)


class Watchdog:
    """A Watchdog keeps the latest heartbeat in shared memory, which outlives the process.

    It is cheap enough to write before every launch.
    """

    def __init__(self, file_descriptor: int = -1) -> None:
        self._memory = mmap.mmap(file_descriptor, SIZE_BYTES)

    def expect(
        self, key: str | None, allowance_s: float, alone: bool = True, index: int | None = None
    ) -> None:
        encoded = (key or "").encode()[:_LONGEST_KEY_BYTES]
        deadline_s, index = time.monotonic() + allowance_s, _NO_INDEX if index is None else index
        record = _HEADER.pack(deadline_s, allowance_s, index, alone, len(encoded))
        record += encoded
        self._memory[: len(record)] = record

    @contextmanager
    def loading(self, message: str) -> Iterator[None]:
        """Has a fault in this block reported with `message`, and not blamed on a solution."""
        before = self.read()
        self.expect(_LOADING + message, before.allowance_s)
        try:
            yield
        finally:
            self.expect(before.key, before.allowance_s, before.alone, before.solution_index)

    def rest(self) -> None:
        self.expect(None, math.inf)

    def read(self) -> Heartbeat:
        deadline_s, allowance_s, index, alone, length = _HEADER.unpack_from(self._memory)
        key = self._memory[_HEADER.size : _HEADER.size + length].decode(errors="replace")
        index = None if index == _NO_INDEX else index
        return Heartbeat(key or None, alone, allowance_s, time.monotonic() > deadline_s, index)
