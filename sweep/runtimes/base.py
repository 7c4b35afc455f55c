"""This module defines what the tuner needs from a device."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sweep.compiler.store import CodeStore
from sweep.core.arithmetic import Arithmetic
from sweep.core.operands import Span
from sweep.runtimes.sensors import Reading, Sensor, open_sensor

REPLAY_OF = "replay of "  # opens the name of a replayed device model


@dataclass(frozen=True)
class Device:
    """A Device describes one GPU, or the CPU."""

    runtime: str
    name: str
    arch: str
    compute_units: int
    memory_bytes: int
    bus_id: str = ""

    @property
    def model(self) -> str:
        """Devices of one model share winners. A partitioned GPU is a model of its own."""
        if self.runtime in ("cpu", "replay"):
            return "cpu" if self.runtime == "cpu" else self.name
        return f"{self.name} {self.arch} {self.compute_units}CU"


class Burst(NamedTuple):
    """A Burst is a series of launches that are timed together."""

    enqueue: Callable[[], None]
    announce: Callable[[], None]  # called before the host issues them, and before it awaits them
    lead_in: Callable[[], None] | None = None  # runs just before, untimed


class Runtime(ABC):
    """A Runtime manages memory and times launches on one device, with one stream."""

    name: ClassVar[str]
    default_rotating_bytes: ClassVar[int]
    # Rates that no working GEMM falls below. Deadlines are derived from them.
    slowest_flops_per_s: ClassVar[float]
    slowest_elements_per_s: ClassVar[float]
    # How many launches and events may be queued as one timed group.
    queue_depth: ClassVar[int]
    asynchronous: ClassVar[bool]  # whether a launch returns before it has run
    # Under sustained load, launches are timed in slices of about this length and at most this many.
    slice_us: ClassVar[float]
    most_launches_per_slice: ClassVar[int]
    warm_up_s: ClassVar[float] = 0.0  # of sustained load, before blocks on an idle device count

    device: Device
    versions: dict[str, str]
    arithmetic: Arithmetic
    stream: int = 0
    flush_notice: str = ""  # set where `flush_instruction_cache` cannot do what AMD's does
    launch_cost_leaked = False  # whether some group's times include waiting for the host

    @cached_property
    def codes(self) -> CodeStore:
        return CodeStore()

    @classmethod
    @abstractmethod
    def device_count(cls) -> int:
        """Counts visible devices. Raises SweepError if vendor software is broken or absent."""

    @abstractmethod
    def allocate(self, size_bytes: int) -> int:
        """Returns an address aligned to 256 bytes. Raises OutOfMemory."""

    @abstractmethod
    def free(self, address: int) -> None: ...

    @abstractmethod
    def free_bytes(self) -> int: ...

    @abstractmethod
    def set_bytes(self, span: Span, value: int) -> None: ...

    @abstractmethod
    def copy(self, target: int, source: Span) -> None: ...

    @abstractmethod
    def read(self, span: Span) -> NDArray[np.uint8]:
        """Waits for the stream, and returns a copy of the bytes."""

    @abstractmethod
    def write(self, target: int, data: bytes) -> None:
        """Copies bytes from the host, and waits for the stream."""

    @abstractmethod
    def synchronize(self) -> None: ...

    @abstractmethod
    def time_us(self, bursts: Sequence[Burst]) -> list[float]:
        """Runs the bursts back to back, and returns how long the device spent on each."""

    def sustain(self, burst: Burst) -> Generator[float, None, None]:
        """Repeats a burst with no pause, and yields how long the device took each time.

        The last may still be running when the generator is closed.
        """
        while True:
            yield from self.time_us([burst])

    def rest(self, seconds: float) -> None:
        """Leaves the device idle, so that its clock recovers."""
        self.synchronize()
        time.sleep(seconds)

    def read_sensor(self) -> Reading:
        return self._sensor()

    @cached_property
    def _sensor(self) -> Sensor:
        return open_sensor(self.name, self.device.bus_id)

    @abstractmethod
    def flush_instruction_cache(self) -> None: ...

    @abstractmethod
    def capture(self, enqueue: Callable[[], None]) -> "Graph":
        """Records what `enqueue` launches, without running it. Raises Unsupported."""


class Graph(NamedTuple):
    """A Graph is a recorded series of launches that can be queued with one call."""

    launch: Callable[[], None]
    destroy: Callable[[], None]
